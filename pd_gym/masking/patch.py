"""Unified diffs between trees. Bytes that are not UTF-8 pass through as surrogates."""

import difflib
import io
import json
import re
from collections.abc import Iterable, Mapping

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.spec.serialization import FileTree

FileChanges = dict[str, bytes | None]
"""The new content by path; None for a deleted file."""

_NULL_PATH = "/dev/null"
_MAX_ALIGNED_EXTRA_LINES = 2000


def compute_changes(before: FileTree, after: FileTree) -> FileChanges:
    paths = sorted(before.keys() | after.keys())
    return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}


def apply_changes(tree: FileTree, changes: Mapping[str, bytes | None]) -> FileTree:
    return {path: content for path, content in {**tree, **changes}.items() if content is not None}


def is_safe_relative_path(path: str) -> bool:
    """Return whether `path` stays inside the directory that it is relative to."""
    return "\0" not in path and all(part not in ("", ".", "..") for part in path.split("/"))


def decode_lines(content: bytes) -> list[str]:
    return io.StringIO(content.decode(errors="surrogateescape"), newline="\n").readlines()


def create_diff(before: FileTree, after: FileTree) -> str:
    """Create a patch that `git apply`, `patch -p1` and `apply_patch` accept."""
    parts = []
    for path, content in compute_changes(before, after).items():
        old_path, new_path = (_quote_path(f"{side}/{path}") for side in "ab")
        parts.append(f"diff --git {old_path} {new_path}\n")
        if path not in before:
            old_path = _NULL_PATH
            parts.append("new file mode 100644\n")
        elif content is None:
            new_path = _NULL_PATH
            parts.append("deleted file mode 100644\n")
        body = _diff_lines(
            decode_lines(before.get(path, b"")), decode_lines(content or b""), old_path, new_path
        )
        parts += [
            line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
            for line in body
        ]
    return "".join(parts)


def _diff_lines(old: list[str], new: list[str], old_path: str, new_path: str) -> Iterable[str]:
    """Return a unified diff. A file that grew by much is replaced whole, to bound the time."""
    if not old or len(new) <= 2 * len(old) + _MAX_ALIGNED_EXTRA_LINES:
        return difflib.unified_diff(old, new, old_path, new_path)
    header = [f"--- {old_path}\n", f"+++ {new_path}\n", f"@@ -1,{len(old)} +1,{len(new)} @@\n"]
    return [*header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]


def _quote_path(path: str) -> str:
    """Quote `path` if needed. Escape a space before `b/`, which would split the diff header."""
    quoted = json.dumps(path, ensure_ascii=False).replace(" b/", r"\040b/")
    return quoted if re.search(r'[\s"\\]', path) else path


def _unquote_path(name: str) -> str:
    if name.startswith('"'):
        try:
            escaped = name[1:-1].encode(errors="surrogateescape").decode("unicode_escape")
            name = escaped.encode("latin-1").decode(errors="surrogateescape")
        except UnicodeError:
            raise UserError(f"not a unified diff: {name} is not a file name") from None
    return re.sub("^[ab]/", "", name)


def apply_patch(tree: FileTree, patch: str) -> FileTree:
    """Apply a unified diff to a copy of `tree`. A hunk may be offset; its context must match."""
    if patch.partition("\n")[0].endswith("\r"):
        patch = patch.replace("\r\n", "\n")
    try:
        files = PatchSet(io.StringIO(patch, newline="\n"))
    except UnidiffParseError as error:
        raise UserError(f"not a unified diff: {str(error).strip()}") from None
    if patch.strip() and not files:
        raise UserError("not a unified diff: it has no '--- a/FILE' and '+++ b/FILE' lines")
    tree = dict(tree)
    for file in files:
        old_path, new_path = _unquote_path(file.source_file), _unquote_path(file.target_file)
        if file.is_binary_file:
            raise UserError(f"the patch has no text for the binary file {new_path}")
        if new_path != _NULL_PATH and not is_safe_relative_path(new_path):
            raise UserError(f"the patch names {new_path}, which is outside the workspace")
        if old_path not in tree and not file.is_added_file:
            raise build_unknown_name_error("file in the patch", old_path, tree)
        if new_path != old_path and new_path in tree:
            raise UserError(f"the patch creates {new_path}, which already exists")
        lines = _apply_hunks(decode_lines(tree.pop(old_path, b"")), file)
        if new_path != _NULL_PATH:
            tree[new_path] = "".join(lines).encode(errors="surrogateescape")
    return tree


def _apply_hunks(lines: list[str], file: PatchedFile) -> list[str]:
    result: list[str] = []
    position = 0
    for hunk in file:
        old_lines, new_lines = (_get_hunk_lines(hunk, marker) for marker in "-+")
        header_index = hunk.source_start - bool(old_lines)
        matching_indexes = (
            index
            for index in range(position, len(lines) + 1)
            if lines[index : index + len(old_lines)] == old_lines
        )
        matches_at_header = (
            header_index >= position
            and lines[header_index : header_index + len(old_lines)] == old_lines
        )
        start = (
            header_index
            if matches_at_header
            else min(matching_indexes, key=lambda index: abs(index - header_index), default=None)
        )
        if start is None:
            raise UserError(f"the patch does not apply to {file.path} at line {hunk.source_start}")
        result += lines[position:start] + new_lines
        position = start + len(old_lines)
    return result + lines[position:]


def _get_hunk_lines(hunk: Hunk, marker: str) -> list[str]:
    lines: list[str] = []
    previous_type = ""
    for line in hunk:
        if line.line_type in (" ", marker):
            lines.append(line.value)
        elif line.line_type == "\\" and previous_type in (" ", marker):
            lines[-1] = lines[-1].removesuffix("\n")
        previous_type = line.line_type
    return lines
