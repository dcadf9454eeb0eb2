"""`pd-gym serve`, `pd-gym openenv` and `pd-gym harbor`"""

import contextlib
import json
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options
from pd_gym.cli.settings_options import add_settings_options
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError

_SEED_HELP = "Selects the inputs of grading. Default: random."
_SOCKET_HELP = "Serve HTTP on this Unix socket, with no token."
_RESULT_HELP = "Append the result to this file, as a line of JSON."
_IMAGE_HELP = "The name for the image that holds the apps. Default: pd-gym:HASH."
_ONLINE_HELP = "Give the agent's container a network, where it may find the removed code."

PortOption = Annotated[int, typer.Option(min=0, max=65535, help="For HTTP. 0 takes a free one.")]


class _TerminatedError(BaseException):
    """The process received SIGTERM."""


@contextlib.contextmanager
def _require_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(f"this needs the extra [{name}]: {error}") from None


@contextlib.contextmanager
def _stop_on_sigterm() -> Iterator[None]:
    """End the block on SIGTERM. Ignore the signal afterwards, so that grading completes."""

    def handle_sigterm(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _TerminatedError

    with contextlib.suppress(_TerminatedError):
        signal.signal(signal.SIGTERM, handle_sigterm)
        yield
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


@add_settings_options()
def serve_mcp_episode(
    task: options.TaskId,
    http: Annotated[bool, typer.Option("--http", help="Serve HTTP on 127.0.0.1.")] = False,
    port: PortOption = 8765,
    socket: Annotated[Path | None, typer.Option(metavar="PATH", help=_SOCKET_HELP)] = None,
    result: Annotated[Path | None, typer.Option(metavar="FILE", help=_RESULT_HELP)] = None,
    seed: Annotated[int | None, typer.Option(min=0, help=_SEED_HELP)] = None,
    *,
    settings: Settings,
) -> None:
    """Serve one episode to a coding agent by MCP.

    It uses standard input and output, or with --http a port that asks for the bearer token in
    PD_GYM_TOKEN. The end of the input, or SIGTERM, submits; Ctrl-C leaves without grading.
    The exit status is 0 for pass, 1 for fail and 3 for ungraded.
    """
    import secrets

    from pd_gym.episode.result import EpisodeResult
    from pd_gym.spec import catalog
    from pd_gym.sync_engine import get_default_engine

    if http and socket:
        raise UserError("give one of --http and --socket")
    selected_task = catalog.get_task(task)
    with _require_extra("mcp"):
        from pd_gym.integrations import http_server, mcp
    if result:
        result.parent.mkdir(parents=True, exist_ok=True)
    result_file = result.open("a") if result else None

    def print_result(episode_result: EpisodeResult) -> None:
        fields = {"task": task, "seed": episode.seed, "steps": episode.step_count}
        line = json.dumps(fields | episode_result.to_dict())
        if result_file:
            print(line, file=result_file, flush=True)
        print(line, file=sys.stderr)

    engine = get_default_engine()
    seed = secrets.randbits(31) if seed is None else seed
    with contextlib.ExitStack() as stack:
        sync_episode = stack.enter_context(engine.open_episode(selected_task, seed, settings))
        episode = sync_episode.async_episode
        episode.result_listeners.append(print_result)
        with _stop_on_sigterm():
            if socket:
                listener = http_server.create_unix_listener(socket)
                app = mcp.create_http_app(episode)
                stack.callback(socket.unlink, missing_ok=True)
            elif http:
                listener = http_server.create_tcp_listener(port)
                app = http_server.require_bearer_token(mcp.create_http_app(episode))
                url = http_server.get_listener_url(listener)
                print(f"pd-gym: serving {task} at {url}/mcp", file=sys.stderr)
            try:
                engine.run_coroutine(
                    http_server.serve_asgi_app(app, listener, mcp.MAX_CONNECTIONS)
                    if socket or http
                    else mcp.serve_stdio(episode)
                )
            except Exception as error:  # Catch all: a client must not avoid grading this way.
                print(f"pd-gym: the MCP transport failed: {error!r}", file=sys.stderr)
        episode.reject_new_steps()
        raise typer.Exit(options.EXIT_CODE_BY_OUTCOME[sync_episode.finish().outcome])


@add_settings_options()
def serve_openenv_tasks(
    app: options.Apps = None,
    depth: options.Depth = None,
    suite: options.SuiteOption = None,
    kind: options.KindOption = "repair",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: PortOption = 8000,
    sessions: Annotated[int, typer.Option(min=1, help="Maximum concurrent episodes.")] = 8,
    *,
    settings: Settings,
) -> None:
    """Serve tasks to OpenEnv clients.

    They send the bearer token in PD_GYM_TOKEN. Without that variable, one is generated and printed.
    """
    import asyncio

    from pd_gym.spec import catalog
    from pd_gym.sync_engine import get_default_engine

    tasks = catalog.tasks(app or (), options.parse_depth_range(depth), suite, kind)
    settings = settings.resolve_reward()
    with _require_extra("openenv"):
        from pd_gym.integrations import http_server
        from pd_gym.integrations import openenv as adapter
    listener = http_server.create_tcp_listener(port, host)
    asgi_app = http_server.require_bearer_token(
        adapter.create_openenv_app(tasks, settings, sessions)
    )
    get_default_engine().install_tasks(tasks, settings)
    with _stop_on_sigterm():
        print(
            f"pd-gym: serving {len(tasks)} tasks at {http_server.get_listener_url(listener)}",
            file=sys.stderr,
        )
        asyncio.run(http_server.serve_asgi_app(asgi_app, listener, sessions + 64))


@add_settings_options("reward", "sandbox", "max_steps")
def export_harbor_dataset(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty directory.")],
    app: options.Apps = None,
    depth: options.Depth = None,
    suite: options.SuiteOption = None,
    kind: options.KindOption = "repair",
    image: Annotated[str, typer.Option(metavar="NAME", help=_IMAGE_HELP)] = "",
    online: Annotated[bool, typer.Option("--online", help=_ONLINE_HELP)] = False,
    *,
    settings: Settings,
) -> None:
    """Export tasks as a Harbor dataset."""
    import shlex

    from pd_gym.integrations.harbor.export import write_harbor_dataset
    from pd_gym.spec import catalog

    tasks = catalog.tasks(app or (), options.parse_depth_range(depth), suite, kind)
    write_harbor_dataset(tasks, settings, out, image, online)
    print(f"Wrote {len(tasks)} tasks to {out}. Build their image, then run them:")
    print(f"  sh {shlex.quote(str(out / 'image' / 'build.sh'))}")
    print(f"  harbor run --path {shlex.quote(str(out))} --agent oracle")
