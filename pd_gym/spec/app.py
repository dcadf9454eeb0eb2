"""The schema of app.toml: an app's source, dependencies and services."""

import re
import shlex
from typing import Self

from pydantic import Field, model_validator

from pd_gym.spec.serialization import FrozenModel, VersionedModel


class SourceConfig(FrozenModel):
    """With none of `folder`, `pypi` and `npm`, the code is in source/ beside the manifest."""

    folder: str = ""
    """A local project. It is copied to source/ once, so later commits leave the tasks valid."""
    pypi: str = ""
    """A package as `name==version`."""
    npm: str = ""
    """A package as `name@version`."""
    root: str = ""
    """The directory inside the package that becomes the workspace."""
    hidden: tuple[str, ...] = ()
    """Gitignore patterns of files that no sandbox gets: tests, bundles, other copies of code."""
    editable: tuple[str, ...] = ("*",)
    """Gitignore patterns of the files that are masked and graded."""
    static: tuple[str, ...] = ()
    """Gitignore patterns of files whose edits need no restart of the services."""
    generated: tuple[str, ...] = ()
    """Directories that the build writes. They are never graded."""
    writable: tuple[str, ...] = ()
    """Directories of `generated` that the running reference may write, e.g. a template cache."""
    allowed: tuple[str, ...] = ()
    """Gitignore patterns of files that are exempt from the check for copies of the source."""

    @model_validator(mode="after")
    def _validate_writable_directories(self) -> Self:
        for directory in self.writable:
            if directory not in self.generated:
                raise ValueError(f"writable has {directory!r}, which is not listed in generated")
        return self

    @model_validator(mode="after")
    def _validate_single_origin(self) -> Self:
        if sum(map(bool, (self.folder, self.pypi, self.npm))) > 1:
            raise ValueError("give only one of folder, pypi and npm")
        if self.pypi and not re.fullmatch(r"[\w.-]+(\[[\w,-]+\])?==[\w.]+", self.pypi):
            raise ValueError(f"give pypi as name==version, not {self.pypi!r}")
        if self.npm and not re.fullmatch(r"@?\w[\w./-]*@\d[\w.-]*", self.npm):
            raise ValueError(f"give npm as name@version, not {self.npm!r}")
        return self


class ServiceConfig(FrozenModel):
    command: str = Field(min_length=1)
    """Run in the workspace. It is split with shell quoting rules but not run by a shell."""
    port: int = Field(ge=1024, le=65535)
    """The service is ready when this port on the sandbox's loopback accepts connections."""
    preload: tuple[str, ...] = ()
    """Dependencies that a `python` command imports once, to make restarts fast."""
    keep: bool = False
    """Whether the service keeps running when the code is edited, as a database should."""

    @model_validator(mode="after")
    def _validate_command(self) -> Self:
        if not shlex.split(self.command):
            raise ValueError("the command is blank")
        return self


class CrawlConfig(FrozenModel):
    values: dict[str, str | tuple[str, str, str]] = {}
    """Input for each field whose name contains the key: one text, or three variants."""
    avoid: tuple[str, ...] = ()
    """The crawler skips controls whose name contains one of these substrings."""


class RebuildConfig(FrozenModel):
    offered: bool = True
    """Whether the app has a rebuild task."""
    notes: str | None = None
    """Replaces `AppManifest.notes`, for notes that refer to the app's source."""
    support: tuple[str, ...] = ()
    """Gitignore patterns of the files in support/ that the agent gets, e.g. a database launcher."""


class AppManifest(VersionedModel):
    about: str
    """A one-sentence description of the app. Every statement starts with it."""
    notes: str = ""
    """Additional text for every statement, such as login credentials."""
    licence: str = ""
    credit: str = ""
    """The authors of a third-party app."""
    stack: str = ""
    source: SourceConfig = SourceConfig()
    python: str = Field(default="", pattern=r"^$|^3\.\d+$")
    """The Python version of requirements.txt. The default is the version that runs pd_gym."""
    requires: tuple[str, ...] = ()
    """Python requirements. They are resolved once into requirements.txt."""
    programs: dict[str, str] = {}
    """Maps each required system program (a name or a glob path) to its Debian package."""
    env: dict[str, str] = {}
    build: str = ""
    """A shell command that runs before the first start and after each edit."""
    seed: str = ""
    """A shell command that populates /state once, at install."""
    service: tuple[ServiceConfig, ...] = Field(min_length=1)
    """Started in order. The browser connects to the last."""
    start: str = Field(default="/", pattern="^/")
    """The path of the first page."""
    grace: float = Field(default=0, ge=0, le=30)
    """Seconds to wait for a result after the page is idle, e.g. from a background job."""
    long_polls: tuple[str, ...] = ()
    """Requests whose URL contains one of these substrings are never waited for."""
    volatile: tuple[re.Pattern[str], ...] = ()
    """Regular expressions for text that depends on the machine, such as a library's version."""
    crawl: CrawlConfig = CrawlConfig()
    rebuild: RebuildConfig = RebuildConfig()

    @property
    def port(self) -> int:
        return self.service[-1].port

    @property
    def persistent_services(self) -> tuple[ServiceConfig, ...]:
        """The backing services that edits do not restart. A rebuild task provides them."""
        return tuple(service for service in self.service[:-1] if service.keep)

    @property
    def is_third_party(self) -> bool:
        return bool(self.source.pypi or self.source.npm)
