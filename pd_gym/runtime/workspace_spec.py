"""The specification of a workspace's sandbox, for every task family."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from pd_gym.sandbox.backend import Runtime
from pd_gym.spec.app import ServiceConfig
from pd_gym.spec.serialization import FileTree


@dataclass(frozen=True, eq=False)
class WorkspaceSpec:
    sandbox_backend: str
    runtime: Runtime
    editable_patterns: tuple[str, ...] = ("*",)
    """Gitignore patterns of the files that are graded."""
    static_patterns: tuple[str, ...] = ()
    """Gitignore patterns of the files whose edits need no restart of `services`."""
    generated_directories: tuple[str, ...] = ()
    writable_directories: tuple[str, ...] = ()
    """The directories of /app that the services of a read-only instance may write."""
    environment: Mapping[str, str] = field(default_factory=dict)
    build_command: str = ""
    services: tuple[ServiceConfig, ...] = ()
    seed_state: FileTree = field(default_factory=dict)
    """The initial content of /state."""
    system_packages: tuple[str, ...] = ()
    """Debian packages that the host or the image must have."""
    select_cache_files: Callable[[FileTree, bool], FileTree] = lambda files, agent_visible: {}
    """Maps the code, and whether an agent can read the sandbox, to the bytecode cache files."""

    def is_editable(self, path: str) -> bool:
        return _is_path_matched(self.editable_patterns, path)

    def is_static(self, path: str) -> bool:
        return _is_path_matched(self.static_patterns, path)


def create_path_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    return GitIgnoreSpec.from_lines(patterns).match_file


_get_cached_matcher = functools.cache(create_path_matcher)


@functools.lru_cache(maxsize=1 << 16)
def _is_path_matched(patterns: tuple[str, ...], path: str) -> bool:
    return _get_cached_matcher(patterns)(path)
