"""`pd-gym eval` and `pd-gym regrade`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options
from pd_gym.cli.options import create_count_option
from pd_gym.cli.settings_options import add_settings_options
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError

_POLICY_HELP = "oracle, noop, random, openai:MODEL, hf:MODEL, or module:Class."
_LIMIT_HELP = "Sample this many tasks across depths. With a curriculum, draw this many."
_PRICES_HELP = "PROMPT,REPLY[,CACHED], each per million tokens."

PromptOption = Annotated[Path | None, typer.Option(help="A file with the system prompt.")]


@add_settings_options()
def evaluate_policy(
    policy: Annotated[str, typer.Option(help=_POLICY_HELP)],
    out: Annotated[Path, typer.Option(help="The run directory. The same command resumes it.")],
    app: options.Apps = None,
    depth: options.Depth = None,
    suite: options.SuiteOption = None,
    kind: options.KindOption = "repair",
    limit: Annotated[int | None, create_count_option(_LIMIT_HELP)] = None,
    samples: Annotated[int, create_count_option("Episodes of each task. They share a seed.")] = 1,
    curriculum: Annotated[str | None, typer.Option(help="A name, or a TOML file's path.")] = None,
    until_passed: Annotated[
        int | None, create_count_option("Run until this many have passed.")
    ] = None,
    seed: options.Seed = 0,
    workers: Annotated[
        int | None, create_count_option("Worker processes. Default: one for each CPU.")
    ] = None,
    concurrency: Annotated[
        int | None, create_count_option("Episodes per worker. Default: 8; scripted 2.")
    ] = None,
    address: options.Address = None,
    base_url: Annotated[str, typer.Option(envvar="OPENAI_BASE_URL", help="The model server.")] = "",
    prompt: PromptOption = None,
    request: Annotated[str, typer.Option(help="JSON with more fields for each request.")] = "{}",
    context: Annotated[int, create_count_option("Tokens in the model's window.")] = 128_000,
    reply_tokens: Annotated[int, create_count_option("Maximum tokens per reply.")] = 8192,
    episode_tokens: Annotated[
        int | None, create_count_option("End an episode after this many sampled tokens.")
    ] = None,
    episode_cost: Annotated[float | None, typer.Option(help="End an episode at this cost.")] = None,
    prices: Annotated[str | None, typer.Option(help=_PRICES_HELP)] = None,
    max_cost: Annotated[float | None, typer.Option(min=0, help="A cap across resumes.")] = None,
    rpm: Annotated[
        int | None, create_count_option("Maximum requests per minute, over all workers.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Request timeout in seconds.")] = 600,
    retries: Annotated[int, typer.Option(help="Retries of a failed request.")] = 6,
    *,
    settings: Settings,
) -> None:
    """Run tasks with a policy on Ray, and print success by depth.

    The exit status is 3 if an episode is ungraded or the run stopped early.
    """
    from pd_gym.cli import run_output
    from pd_gym.policies.openai.config import EndpointConfig
    from pd_gym.rollout.censoring import load_started_episodes
    from pd_gym.rollout.pool import Pool
    from pd_gym.rollout.run import Run
    from pd_gym.spec import catalog
    from pd_gym.spec.run import AgentConfig
    from pd_gym.spec.serialization import build_model

    tasks = catalog.tasks(app or (), options.parse_depth_range(depth), suite, kind)
    system_prompt = read_prompt(prompt)
    limits = {
        "context": context,
        "reply_tokens": reply_tokens,
        "episode_tokens": episode_tokens,
        "episode_cost": episode_cost,
    }
    agent = build_model(
        AgentConfig,
        {
            "policy": policy,
            "prompt": system_prompt,
            "request": _parse_request_json(request),
            **limits,
        },
    )
    retry_options = {"timeout": timeout, "retries": retries}
    endpoint_config = build_model(
        EndpointConfig, {"base_url": base_url, "prices": _parse_prices(prices), **retry_options}
    )
    pool = Pool(agent, settings, endpoint_config, workers, concurrency, address)
    run = Run(out, pool, tasks, samples, seed, limit, curriculum)
    total_count = until_passed or run.plan.groups * samples
    record_stream = run.play(max_cost, rpm, until_passed)
    records = run_output.collect_records(
        policy, record_stream, total_count, passes_only=bool(until_passed)
    )
    run_output.print_scores(policy, load_started_episodes(run.folder))
    cost_text = f"; it has cost {cost:.4g}" if (cost := run.folder.read_total_cost()) else ""
    print(f"The run is in {out}{cost_text}.")
    if run.stopped:
        print(f"pd-gym: stopped early: {run.stopped}", file=sys.stderr)
    if has_ungraded := any(record.outcome == "ungraded" for record in records):
        print("The same command continues the ungraded episodes.")
    raise typer.Exit(3 if run.stopped or has_ungraded else 0)


def regrade_saved_run(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    out: Annotated[Path | None, typer.Option(help="Default: DIR/regraded.")] = None,
    reward: Annotated[str | None, typer.Option(help="A preset. Default: the run's.")] = None,
    sandbox: Annotated[str | None, typer.Option(help="Default: the run's.")] = None,
    workers: options.Workers = None,
) -> None:
    """Grade a run's saved patches again, into a new run directory. No model is called."""
    from pd_gym.cli import run_output
    from pd_gym.concurrency import get_cpu_count
    from pd_gym.rollout import regrade
    from pd_gym.rollout.censoring import load_started_episodes
    from pd_gym.rollout.folder import Folder

    source, target = Folder(directory), Folder(out or directory / "regraded")
    record_stream = regrade.regrade_patches(
        source, target, reward, sandbox, workers or get_cpu_count()
    )
    policy, source_records = source.plan().agent.policy, source.records()
    records = run_output.collect_records(policy, record_stream, len(source_records))
    run_output.print_scores(policy, load_started_episodes(target))
    source_outcomes = {record.key: record.outcome for record in source_records}
    changed_count = sum(source_outcomes.get(record.key) != record.outcome for record in records)
    print(f"The run is in {target.path}; {changed_count} of {len(records)} outcomes changed.")
    raise typer.Exit(3 if any(record.outcome == "ungraded" for record in records) else 0)


def read_prompt(path: Path | None) -> str:
    """Return the system prompt in `path`, or "" for the bundled prompt if `path` is None."""
    from pd_gym.spec.serialization import read_text

    text = read_text(path).strip() if path else ""
    if path and not text:
        raise UserError(f"{path}: the prompt is empty")
    return text


def _parse_request_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise UserError(f"--request is not JSON: {error}") from None


def _parse_prices(text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    if text.count(",") not in (1, 2):
        raise UserError(f"--prices takes PROMPT,REPLY[,CACHED], such as 3,15, not {text!r}")
    return dict(zip(("prompt", "reply", "cached"), text.split(","), strict=False))
