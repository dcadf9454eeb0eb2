"""Conversion of exceptions to a one-line message and an exit status."""

import os
import sys
import traceback
from collections.abc import Callable

import typer

from pd_gym.errors import CrashError, UserError


def run_cli(app: typer.Typer, name: str) -> None:
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, CrashError, OSError) as error:
        path = getattr(error, "filename", None)
        message = f"{path}: {error.strerror}" if isinstance(error, OSError) and path else error
        print(f"{name}: {message}", file=sys.stderr)
        sys.exit(2 if path or isinstance(error, UserError) else 3)
    except Exception:  # Python's own status, 1, would read as a grade of `fail`.
        traceback.print_exc()
        sys.exit(3)


def run_script(main: Callable[..., None]) -> None:
    """Run a function as a command, with its parameters as the options."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    run_cli(app, os.path.basename(sys.argv[0]))
