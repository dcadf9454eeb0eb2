"""A command-line program to rebuild: program.toml, and the inputs of its cases in cases.toml."""

import functools
import hashlib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.spec.serialization import FrozenModel, VersionedModel, build_model, load_model
from pd_gym.spec.task import Family, Task

MAX_INPUT_BYTES = 256 << 10
"""Bytes in all the parts of one invocation."""
MAX_NAME_BYTES = 4000
"""Bytes in an argument or in a link's target."""

ArgumentList = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]
"""A list, or text that is split as a shell would split it."""


class Invocation(FrozenModel):
    """One run of a program, in a folder that holds only `files` and `links`."""

    args: ArgumentList = Field(
        default=(), max_length=1000, description="Without the program's name."
    )
    input: str = Field(default="", description="Standard input.")
    files: dict[str, str] = Field(
        default={}, max_length=1000, description="Text by path. A path that ends in / is a folder."
    )
    links: dict[str, str] = Field(
        default={}, max_length=1000, description="Targets of symbolic links, by path."
    )
    terminal: bool = Field(default=False, description="Run on a terminal, and not on pipes.")
    keys: tuple[Annotated[str, Field(min_length=1, max_length=200)], ...] = Field(
        default=(), max_length=20, description="Typed on the terminal, one after the other."
    )
    columns: int = Field(default=40, ge=10, le=132)
    rows: int = Field(default=12, ge=5, le=50)

    @model_validator(mode="after")
    def _validate_invocation(self) -> Self:
        paths = [*(path.removesuffix("/") for path in self.files), *self.links]
        names = [*self.args, *paths, *self.links.values()]
        texts = [*names, self.input, *self.keys, *self.files.values()]
        if sum(len(text.encode()) for text in texts) > MAX_INPUT_BYTES:
            raise ValueError(
                f"arguments, input and files may have {MAX_INPUT_BYTES >> 10} KB in all"
            )
        if any("\0" in name or len(name.encode()) > MAX_NAME_BYTES for name in names):
            raise ValueError(f"an argument or a path holds a NUL, or over {MAX_NAME_BYTES} bytes")
        if self.input if self.terminal else self.keys:
            raise ValueError("`keys` need `terminal`, and `input` cannot go with it")
        if any(text.startswith("\x7fELF") for text in self.files.values()):
            raise ValueError("a file may not be machine code")
        leaf_paths = {*(path for path in self.files if not path.endswith("/")), *self.links}
        for path in paths:
            if {"", ".", ".."} & set(path.split("/")) or len(path.encode()) > 255:
                raise ValueError(f"{path[:80]!r} is not a short path inside the folder")
            if paths.count(path) > 1 or leaf_paths & set(map(str, PurePosixPath(path).parents)):
                raise ValueError(f"{path!r} is given twice, or lies under a file or a link")
        return self


class Case(Invocation):
    usage: bool = False
    """Marks a help or error case that the recorder would not detect."""


class CaseList(VersionedModel):
    shared: dict[str, dict[str, Any]] = {}
    """Fields that a case inherits with `use = NAME`."""
    cases: dict[str, dict[str, Any]] = {}


class ProgramManifest(VersionedModel):
    about: str
    """What the program is, in a sentence."""
    notes: str = ""
    """What else the statement says, such as which parts the cases cover."""
    licence: str = ""
    credit: str = ""
    package: str = ""
    """A Debian package, as `name` or `name=version`."""
    executable: str = Field(min_length=1)
    """Like all paths here: inside the package or, with none, from the manifest's directory."""
    docs: tuple[str, ...] = ()
    """Patterns of the files that the agent gets in docs/."""
    help: tuple[ArgumentList, ...] = ()
    """Arguments with which the program prints more documentation."""
    data: tuple[str, ...] = ()
    """Patterns of files that the program needs. Every sandbox has them in /runtime/data."""
    env: dict[str, str] = {}
    min_cases: int = Field(default=10, ge=1)
    """The program is rejected if fewer cases remain after recording."""

    @model_validator(mode="after")
    def _validate_package(self) -> Self:
        if not re.fullmatch(r"|[a-z0-9][a-z0-9.+-]+(=[\w.+~:-]+)?", self.package):
            raise ValueError(f"give package as name or name=version, not {self.package!r}")
        return self


class Program:
    """One program's directory, whose name is the program's."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.name

    @functools.cached_property
    def manifest(self) -> ProgramManifest:
        return load_model(ProgramManifest, self.directory / "program.toml")

    @functools.cached_property
    def cases(self) -> dict[str, Case]:
        path = self.directory / "cases.toml"
        case_list, cases = load_model(CaseList, path), {}
        for name, fields in case_list.cases.items():
            case_fields = dict(fields)
            shared_name = str(case_fields.pop("use", ""))
            try:
                if shared_name and shared_name not in case_list.shared:
                    raise build_unknown_name_error("shared table", shared_name, case_list.shared)
                cases[name] = build_model(Case, case_list.shared.get(shared_name, {}) | case_fields)
            except UserError as error:
                raise UserError(f"{path}: {name}: {error}") from None
        return cases

    @functools.cached_property
    def task(self) -> Task:
        text = Path(__file__).with_name("program.txt").read_text()
        statement = text.format(name=self.name, **dict(self.manifest)).strip()
        return Task(id=f"{self.name}.program", app=self.name, kind="program", statement=statement)

    def get_tasks(self, family: Family) -> Mapping[str, Task]:
        return {self.task.id: self.task} if family == "program" else {}

    @property
    def digest(self) -> str:
        executable = self.directory / self.manifest.executable
        code = (
            executable.read_bytes() if not self.manifest.package and executable.is_file() else b""
        )
        return hashlib.sha256(repr((self.manifest, self.cases)).encode() + code).hexdigest()[:16]
