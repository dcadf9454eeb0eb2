"""Options that several commands share."""

import re
from typing import Annotated, Any

import typer

from pd_gym.errors import UserError

EXIT_CODE_BY_OUTCOME = {"pass": 0, "fail": 1, "ungraded": 3}
"""The exit status for each outcome."""

AppName = Annotated[
    str, typer.Argument(metavar="APP", help="A bundled app, or one on PD_GYM_PATH.")
]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="An id from `pd-gym tasks`.")]
Apps = Annotated[
    list[str] | None, typer.Option("--app", metavar="APP", help="Only this app. May be repeated.")
]
Depth = Annotated[str | None, typer.Option(help="One depth, or a range such as 1-8.")]
SuiteOption = Annotated[
    str | None, typer.Option(help="A suite's name, or the path of its TOML file.")
]
KindOption = Annotated[
    str, typer.Option(help="repair (or atomic, cumulative), rebuild or program.")
]
SandboxOption = Annotated[str, typer.Option(help="bubblewrap, docker, or docker:IMAGE.")]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Parallel workers. The default follows the CPU count.")
]
Address = Annotated[str | None, typer.Option(help="A Ray cluster: HOST:PORT, or auto.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show each rejection, with its page.")]


def create_count_option(help_text: str, minimum: int = 1) -> Any:
    return typer.Option(min=minimum, help=help_text)


def parse_depth_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+)(?:\s*(?:-|\.\.|:)\s*(\d+))?\s*", text)
    if not match:
        raise UserError(f"--depth takes a number or a range such as 1-8, not {text!r}")
    return int(match[1]), int(match[2] or match[1])
