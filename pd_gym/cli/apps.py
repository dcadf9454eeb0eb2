"""The `pd-gym app` commands."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options
from pd_gym.errors import UserError

cli = typer.Typer(help="Describe, check and install apps.", no_args_is_help=True)


def resolve_new_directory(name: str) -> Path:
    """Return the directory for a new app or program. Raise `UserError` if `name` is unusable."""
    from pd_gym.spec import catalog

    if not catalog.APP_NAME_PATTERN.fullmatch(name):
        raise UserError(f"invalid app name {name!r}: use only a-z, 0-9, - and _")
    if not catalog.get_user_directories():
        raise UserError("PD_GYM_PATH is not set; set it to the directory for your apps")
    directory = catalog.get_user_directories()[0] / name
    for path in (directory / "app.toml", directory / "program.toml", directory / "cases.toml"):
        if path.exists():
            raise UserError(f"{path} already exists")
    return directory


@cli.command("new")
def create_app_manifest(
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")],
    folder: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A local project.")
    ] = None,
    pypi: Annotated[str, typer.Option(help="A package, as name==version.")] = "",
    npm: Annotated[str, typer.Option(help="A package, as name@version.")] = "",
    command: Annotated[
        str, typer.Option(help="Starts the server. The default serves static files.")
    ] = "",
    port: Annotated[int, typer.Option(min=1024, max=65535, help="The server's port.")] = 8000,
) -> None:
    """Write a manifest for a new app.

    It goes into the first directory on PD_GYM_PATH.
    """
    import jinja2

    from pd_gym.sandbox.backend import HOST_PYTHON_VERSION
    from pd_gym.spec import serialization
    from pd_gym.spec.app import SourceConfig

    path = resolve_new_directory(name) / "app.toml"
    relative_path = os.path.relpath(folder.resolve(), path.parent) if folder else ""
    source_config = serialization.build_model(
        SourceConfig, {"folder": relative_path, "pypi": pypi, "npm": npm}
    )
    source_fields = source_config.model_dump(exclude_defaults=True)
    if not source_fields:
        raise UserError("give one of --folder, --pypi and --npm")
    text = jinja2.Template(Path(__file__).with_name("manifest.toml.jinja").read_text()).render(
        name=name,
        pypi=pypi,
        python=HOST_PYTHON_VERSION,
        origin="".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in source_fields.items()
        ),
        command=json.dumps(command or f"python -m http.server {port}", ensure_ascii=False),
        port=port,
    )
    serialization.write_atomically(path, text.encode() + b"\n")
    print(f"Wrote {path}. Fill it in, then run: pd-gym app check {name}")


@cli.command("check")
def run_app_checks(app: options.AppName, sandbox: options.SandboxOption = "bubblewrap") -> None:
    """Check that an app can be mined.

    It must install, start offline, reset and behave deterministically. If not, the exit status is
    1.
    """
    from pd_gym.pipeline.mine.check import check_app
    from pd_gym.runtime.install.installer import install_app
    from pd_gym.spec import catalog
    from pd_gym.sync_engine import get_default_engine

    installed_app = install_app(catalog.get_app(app), sandbox)
    print(f"ok    installs: {len(installed_app.source)} files")

    async def print_results() -> bool:
        errors = []
        async for subject, error in check_app(
            installed_app, get_default_engine().resources.session_factory
        ):
            print(f"FAIL  {subject}: {error}" if error else f"ok    {subject}")
            errors.append(error)
        return any(errors)

    raise typer.Exit(get_default_engine().run_coroutine(print_results()))


@cli.command("show")
def show_app(
    app: options.AppName,
    after: Annotated[str | None, typer.Option(help="Replay this trace first.")] = None,
    goto: Annotated[list[str] | None, typer.Option(help="Show this path. May be repeated.")] = None,
    sandbox: options.SandboxOption = "bubblewrap",
) -> None:
    """Print page snapshots of the intact app, for writing a script."""
    from pd_gym.browser.actions import perform_action
    from pd_gym.errors import AppError, ToolError
    from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS
    from pd_gym.replay.navigator import TraceNavigator
    from pd_gym.runtime.install.installer import install_app
    from pd_gym.spec import catalog
    from pd_gym.sync_engine import get_default_engine

    installed_app = install_app(catalog.get_app(app), sandbox)
    session_factory = get_default_engine().resources.session_factory

    async def print_pages() -> None:
        async with session_factory.open_pooled_session(
            installed_app, RECORDING_IDLE_TIMEOUT_MS
        ) as session:
            if failure := await TraceNavigator(session, installed_app.source, 0).navigate_to_trace(
                after
            ):
                print(f"{failure.trace} failed: {failure.reason}")
            for path in goto or [""]:
                await perform_action(session.tab, "goto" if path else "observe", text=path)
                print(*session.tab.snapshot.render_lines(), sep="\n")
            print(*session.tab.errors, session.instance.drain_log(), sep="\n", file=sys.stderr)

    try:
        get_default_engine().run_coroutine(print_pages())
    except (AppError, ToolError) as error:
        raise UserError(str(error)) from None


@cli.command("install")
def install_apps(
    apps: Annotated[list[str] | None, typer.Argument(help="By default, all apps.")] = None,
    suite: options.SuiteOption = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="For rebuilds too.")] = False,
    sandbox: options.SandboxOption = "bubblewrap",
) -> None:
    """Populate the cache, which then works offline and read-only. PD_GYM_CACHE sets its path."""
    from pd_gym import cache
    from pd_gym.spec import catalog
    from pd_gym.sync_engine import get_default_engine

    names = apps or list(catalog.get_apps())
    if suite:
        names = sorted({task.app for task in catalog.tasks(apps or (), suite=suite)})
    for position, source in enumerate([catalog.get_task_source(name) for name in names], 1):
        print(f"{position} of {len(names)}: {source.name}", file=sys.stderr)
        families = [
            family for family in catalog.iter_families(source) if rebuild or family != "rebuild"
        ]
        for family in families or ["repair"]:
            get_default_engine().install_source(source.name, family, sandbox)
    print(f"{', '.join(names)}: ready in {cache.get_cache_directory()}")
