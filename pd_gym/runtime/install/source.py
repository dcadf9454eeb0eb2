"""Reading and writing file trees, excluding the files that no workspace may contain."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from pd_gym.errors import UserError
from pd_gym.runtime.workspace_spec import create_path_matcher
from pd_gym.spec.catalog import App
from pd_gym.spec.serialization import FileTree, read_text

MAX_SOURCE_BYTES = 128 << 20
"""The maximum total size of an app's source."""

EXCLUDED_PATTERNS = (
    # History, dependencies and derived copies of the code.
    ".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".*_cache", "*.dist-info",
    "*.egg-info", "*.pyc", "*.map", "*.orig", "*.bak", "*~", ".*.swp", ".DS_Store",
    # Tests specify the graded behavior.
    "tests/", "test/", "__tests__/", "tests.py", "test_*.py", "*.test.*", "*.spec.*",
    # Secrets.
    ".env", ".env.*", "*.env", ".envrc", ".npmrc", ".pypirc", ".netrc", ".ssh", ".aws", "*.pem",
    "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*",
)  # fmt: skip
_PRIVATE_KEY_PATTERN = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[A-Za-z0-9+/]{40}")


def read_tree(
    root: Path,
    hidden_patterns: Iterable[str] = (),
    obey_gitignore: bool = True,
    skip_directory: Path | None = None,
) -> FileTree:
    """Read the regular files under `root`, except `hidden_patterns` and `skip_directory`.

    Symbolic links are not followed.
    """
    is_excluded, is_hidden = (
        create_path_matcher(EXCLUDED_PATTERNS),
        create_path_matcher(hidden_patterns),
    )
    tree: FileTree = {}
    remaining_bytes = MAX_SOURCE_BYTES

    def read_directory(
        directory: Path, prefix: str, gitignores: list[tuple[str, GitIgnoreSpec]]
    ) -> None:
        nonlocal remaining_bytes
        if obey_gitignore and (gitignore_path := directory / ".gitignore").is_file():
            gitignores = [
                (prefix, GitIgnoreSpec.from_lines(read_text(gitignore_path).splitlines())),
                *gitignores,
            ]
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            is_directory = entry.is_dir(follow_symlinks=False)
            path = prefix + entry.name + "/" * is_directory
            matches = (spec.check_file(path[len(base) :]).include for base, spec in gitignores)
            if is_excluded(path) or next((match for match in matches if match is not None), False):
                continue
            if is_directory and Path(entry) != skip_directory:
                read_directory(Path(entry), path, gitignores)
            elif entry.is_file(follow_symlinks=False) and not is_hidden(path):
                remaining_bytes -= entry.stat().st_size
                if remaining_bytes < 0:
                    raise UserError(
                        f"{root} exceeds {MAX_SOURCE_BYTES >> 20} MB; add patterns to source.hidden"
                    )
                content = Path(entry).read_bytes()
                if not _PRIVATE_KEY_PATTERN.search(content):
                    tree[path] = content

    read_directory(root, "", [])
    return tree


def write_tree(tree: FileTree, root: Path) -> None:
    """Write `tree` under `root`. A path that ends in a slash is a directory."""
    root.mkdir(parents=True, exist_ok=True)
    for path, content in tree.items():
        (root / path.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
        if not path.endswith("/"):
            (root / path).write_bytes(content)


def load_local_source(app: App) -> FileTree:
    """Read the app's source/, after copying it from `source.folder` if it is missing."""
    source, snapshot = app.manifest.source, app.directory / "source"
    if not snapshot.is_dir():
        origin = (app.directory / Path(source.folder).expanduser()).resolve()
        if not source.folder or not origin.is_dir():
            missing_directory = origin if source.folder else snapshot
            raise UserError(
                f"{missing_directory} is not a directory; set [source] in {app.name}'s app.toml"
            )
        staging_directory = app.directory / f".source.{os.getpid()}"
        write_tree(
            read_tree(origin, source.hidden, skip_directory=app.directory.parent), staging_directory
        )
        try:
            staging_directory.rename(snapshot)
        except OSError:  # Another process created the same snapshot first.
            shutil.rmtree(staging_directory)
    return read_tree(snapshot, [*source.hidden, *(f"/{name}/" for name in source.generated)])
