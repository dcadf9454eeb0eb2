"""Early rejection of an oversized patch, before it is parsed or fully read."""

import re
from pathlib import Path

from pd_gym.episode.workspace import exceeds_edit_limit
from pd_gym.errors import UserError
from pd_gym.masking.patch import apply_patch
from pd_gym.runtime.instance import MAX_EDIT_BYTES
from pd_gym.spec.serialization import FileTree

_SIZE_ERROR_MESSAGE = f"the patch's changes exceed {MAX_EDIT_BYTES >> 20} MB"
_OTHER_LINE_PATTERN = re.compile(r"\n(?:[^+\n]|\+\+\+ )[^\n]*")
"""A line that adds no content: a header, a context line or a removed line."""


def read_patch_file(path: Path, initial_files: FileTree) -> str:
    """Read `path`, which may be a pipe, only up to the size of the largest valid patch."""
    max_bytes = _get_max_patch_size(initial_files)
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise UserError(_SIZE_ERROR_MESSAGE)
    return content.decode("utf-8-sig", errors="surrogateescape")


def apply_patch_within_limit(initial_files: FileTree, patch: str) -> FileTree:
    """Apply `patch`. Parsing takes seconds per million lines, so its size is checked first."""
    if len(patch) > _get_max_patch_size(initial_files) or (
        len(patch) > MAX_EDIT_BYTES and _count_added_bytes(patch) > MAX_EDIT_BYTES
    ):
        raise UserError(_SIZE_ERROR_MESSAGE)
    files = apply_patch(initial_files, patch)
    if exceeds_edit_limit(initial_files, files):
        raise UserError(_SIZE_ERROR_MESSAGE)
    return files


def _get_max_patch_size(initial_files: FileTree) -> int:
    """Return the size of a diff with each old and new line, plus one marker byte for each."""
    return 2 * (MAX_EDIT_BYTES + sum(map(len, initial_files.values())))


def _count_added_bytes(patch: str) -> int:
    """Return a lower bound on the size of the lines that `patch` adds."""
    added_lines = _OTHER_LINE_PATTERN.sub("", f"\n{patch}").removesuffix("\n")
    marker_count = added_lines.count("\n+") + added_lines.count("\r") + patch.count("\n\\")
    return len(added_lines.encode(errors="replace")) - marker_count
