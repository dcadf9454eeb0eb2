"""The `pd-gym program` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options
from pd_gym.errors import UserError, build_unknown_name_error

cli = typer.Typer(
    help="Describe command-line programs and record their cases.", no_args_is_help=True
)

ProgramArgument = Annotated[
    str, typer.Argument(metavar="PROGRAM", help="Bundled, or on PD_GYM_PATH.")
]


@cli.command("new")
def create_program_manifest(
    name: Annotated[str, typer.Argument(help="The command's name.")],
    package: Annotated[str, typer.Option(help="A Debian package, as name or name=version.")] = "",
    file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="An executable of your own.")
    ] = None,
) -> None:
    """Create a program's directory.

    It writes a manifest and a list of cases into the first directory on PD_GYM_PATH.
    """
    import jinja2

    from pd_gym.cli.apps import resolve_new_directory
    from pd_gym.spec import serialization
    from pd_gym.spec.program import ProgramManifest

    if bool(package) == bool(file):
        raise UserError("give one of --package and --file")
    directory = resolve_new_directory(name)
    executable = str(file.resolve()) if file else f"usr/bin/{name}"
    serialization.build_model(
        ProgramManifest, {"about": "", "package": package, "executable": executable}
    )
    for kind in ("program", "cases"):
        template = jinja2.Template(Path(__file__).with_name(f"{kind}.toml.jinja").read_text())
        text = template.render(
            package=package, executable=json.dumps(executable, ensure_ascii=False)
        )
        serialization.write_atomically(directory / f"{kind}.toml", text.encode() + b"\n")
    print(f"Wrote two files in {directory}. Fill them in, then run: pd-gym program record {name}")


@cli.command("record")
def record_programs(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all programs.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Record even if a cached recording exists.")
    ] = False,
    sandbox: options.SandboxOption = "bubblewrap",
) -> None:
    """Run the cases on the reference.

    It keeps the usable cases, and prints why each other case was dropped.
    """
    from pd_gym.families.program.recorder import ensure_recording, require_min_cases
    from pd_gym.families.program.reference import unpack_reference
    from pd_gym.spec import catalog

    for program in [catalog.get_program(name) for name in names or catalog.get_programs()]:
        reference = unpack_reference(program, sandbox)
        recording = ensure_recording(reference, again)
        for case, reason in recording.dropped.items():
            print(f"dropped {case}: {reason}")
        title = f"{program.name} {reference.version}".strip()
        print(
            f"{title}: {len(recording.expected)} cases, {len(recording.usage)} of help and errors"
        )
        require_min_cases(reference, recording)


@cli.command("show")
def show_cases(
    name: ProgramArgument,
    cases: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    sandbox: options.SandboxOption = "bubblewrap",
) -> None:
    """Print the expected result of each case."""
    import shlex

    from pd_gym.families.program.recorder import ensure_recording
    from pd_gym.families.program.reference import unpack_reference
    from pd_gym.families.program.result import format_result
    from pd_gym.spec import catalog

    program = catalog.get_program(name)
    expected = ensure_recording(unpack_reference(program, sandbox)).expected
    for case in cases or expected:
        if case not in expected:
            raise build_unknown_name_error("recorded case", case, expected)
        print(f"# {case}: {shlex.join([name, *program.cases[case].args])}")
        print(format_result(expected[case]), end="\n\n")
