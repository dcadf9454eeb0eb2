"""The commands that turn an app into tasks."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Annotated

import typer

from pd_gym.cli import options
from pd_gym.errors import AppError, UserError, build_unknown_name_error

if TYPE_CHECKING:
    from pd_gym.pipeline.recorder import TraceRecorder
    from pd_gym.spec.catalog import App

_EXPLORER_HELP = "crawler, script or openai:MODEL. By default, script if there is a script.toml."
_MODEL_HELP = "openai:MODEL, to propose spans where coverage gives no mask."

BaseUrlOption = Annotated[str, typer.Option(envvar="OPENAI_BASE_URL", help="The model API's URL.")]
ContextOption = Annotated[int, typer.Option(min=4096, help="The context window in tokens.")]


def _run_pipeline_step(app: str, coroutine: Coroutine[object, object, None]) -> None:
    from pd_gym.sync_engine import get_default_engine

    try:
        get_default_engine().run_coroutine(coroutine)
    except AppError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{cause}; run pd-gym app check {app}") from None


def _load_writable_app(name: str) -> "App":
    from pd_gym.spec import catalog

    app = catalog.get_app(name)
    if not app.is_writable:
        raise UserError(f"{app.directory} is not writable; copy it to a directory on PD_GYM_PATH")
    return app


def _create_recorder(app: "App", sandbox: str) -> "TraceRecorder":
    from pd_gym.pipeline.recorder import TraceRecorder
    from pd_gym.runtime.install.installer import install_app
    from pd_gym.sync_engine import get_default_engine

    return TraceRecorder(install_app(app, sandbox), get_default_engine().resources)


def mine_traces(
    app: options.AppName,
    explorer: Annotated[str, typer.Option(help=_EXPLORER_HELP)] = "",
    minutes: Annotated[float, typer.Option(min=0, help="Time limit of the search.")] = 6,
    max_traces: Annotated[int, typer.Option(min=1, help="Stop at this number of traces.")] = 30,
    base_url: BaseUrlOption = "",
    context: ContextOption = 128_000,
    workers: options.Workers = None,
    sandbox: options.SandboxOption = "bubblewrap",
    verbose: options.Verbose = False,
) -> None:
    """Find an app's behaviors and record them as traces. Rerun to resume."""
    from pd_gym.cli.progress import show_progress
    from pd_gym.concurrency import get_cpu_count
    from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
    from pd_gym.pipeline.craft.project import ParsedProject
    from pd_gym.pipeline.mine import script
    from pd_gym.pipeline.mine.crawler import Crawler
    from pd_gym.pipeline.mine.explorer import ModelExplorer
    from pd_gym.pipeline.mine.validation import RouteValidator
    from pd_gym.pipeline.model_client import ModelClient

    writable_app = _load_writable_app(app)
    explorer = explorer or (
        "script" if (writable_app.directory / "script.toml").exists() else "crawler"
    )
    model_client = ModelClient(explorer, base_url, context) if ":" in explorer else None
    if not model_client and explorer not in ("crawler", "script"):
        raise build_unknown_name_error("explorer", explorer, ("crawler", "script", "openai:MODEL"))
    recorder, workers = _create_recorder(writable_app, sandbox), workers or get_cpu_count()
    trace_coverage = TraceCoverage(recorder)
    with show_progress(explorer, verbose) as progress:
        if explorer == "script":
            _run_pipeline_step(app, script.record_scripted_routes(recorder, progress, workers))
            _run_pipeline_step(app, trace_coverage.measure_all_traces(progress))
        else:
            explorer_arguments = (
                RouteValidator(trace_coverage, minutes * 60, max_traces),
                progress,
            )
            app_explorer = (
                ModelExplorer(model_client, *explorer_arguments)
                if model_client
                else Crawler(*explorer_arguments)
            )
            _run_pipeline_step(app, app_explorer.explore_app(workers))
    print(ParsedProject(recorder.installed_app).format_coverage_report(trace_coverage))


def craft_tasks(
    app: options.AppName,
    model: Annotated[str, typer.Option(help=_MODEL_HELP)] = "",
    base_url: BaseUrlOption = "",
    context: ContextOption = 128_000,
    workers: options.Workers = None,
    sandbox: options.SandboxOption = "bubblewrap",
    verbose: options.Verbose = False,
) -> None:
    """Turn an app's traces into masks and tasks. Rerun to resume."""
    from pd_gym.cli.progress import show_progress
    from pd_gym.concurrency import get_cpu_count
    from pd_gym.pipeline.craft.crafter import Crafter
    from pd_gym.pipeline.craft.proposer import ModelProposer
    from pd_gym.pipeline.model_client import ModelClient

    model_client = ModelClient(model, base_url, context) if model else None
    crafter = Crafter(
        _create_recorder(_load_writable_app(app), sandbox), workers or get_cpu_count() + 1
    )
    if not crafter.app.traces:
        raise UserError(f"{app} has no traces; run pd-gym mine {app}")
    if model_client:
        proposer = ModelProposer(model_client, crafter.project, crafter.trace_coverage)
        crafter.proposer = (model_client.origin, proposer)
    with show_progress("masks", verbose) as progress:
        _run_pipeline_step(app, crafter.create_masks(progress))
    with show_progress("cumulative tasks", verbose) as progress:
        _run_pipeline_step(app, crafter.create_tasks(progress))
    masks, tasks = crafter.app.masks.values(), crafter.app.tasks.values()
    print(crafter.project.format_coverage_report(crafter.trace_coverage))
    print(
        f"{len({mask.trace for mask in masks})} have a mask; {len(masks)} masks; "
        f"{len(tasks)} tasks, to depth {max((task.depth for task in tasks), default=0)}"
    )
