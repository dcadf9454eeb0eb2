"""Detection of copies of an app's editable code, from which an agent could restore masked lines."""

import base64
import binascii
import collections
import contextlib
import functools
import json
import posixpath
import re
import sys
from collections.abc import Iterator

from pd_gym.errors import UserError
from pd_gym.runtime.install.containers import ContainerUnpacker, UnpackError
from pd_gym.runtime.workspace_spec import create_path_matcher
from pd_gym.spec.app import SourceConfig
from pd_gym.spec.serialization import FileTree

_MIN_LINE_BYTES = 16
"""A shorter line, without its whitespace, is too common to identify a file."""
_MIN_MEMBER_LINE_COUNT = 10
_MIN_MEMBER_LINE_FRACTION = 0.5
"""An archive member is a copy if it reaches this fraction of a file's lines, or the count above."""
_MIN_BACKUP_LINE_FRACTION = 0.8
"""The threshold for an uncompressed file. It is higher because templates resemble each other."""

_SCRIPT_EXTENSIONS = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_CODE_EXTENSIONS = (
    *_SCRIPT_EXTENSIONS,
    *(".vue", ".svelte", ".html", ".htm", ".jinja", ".jinja2", ".j2", ".ejs", ".hbs", ".css"),
)
_COMMENT_PREFIXES = (b"#", b"//", b"/*", b"*", b"<!--")
_BACKUP_PATH_PATTERN = re.compile(
    r"(?<![a-z])(?:backups?|bak|old|orig|copy)(?![a-z])|\(\d+\)", re.I
)
_VERSION_SUFFIX_PATTERN = re.compile(r"[-_. ]*v?\d[\d.-]*(?=\.\w+$)")
_PYTHON_BYTECODE_PATTERN = re.compile(rb"..\r\n[\0-\3]\0\0\0.{8}[c\xe3]", re.S)
_PYTHON_DEFINITION_PATTERN = re.compile(rb"^(?:[ \t]*(?:async def|def|class) (\w+)|(\w+) =)", re.M)
_INLINE_SOURCE_MAP_PATTERN = re.compile(rb"sourceMappingURL=data:[^,\s]*;base64,([A-Za-z0-9+/=]+)")
_SOURCE_MAP_CONTENT_PATTERN = re.compile(r'"sourcesContent"\s*:\s*')
_GIT_OBJECT_PATH_PATTERN = re.compile(r"(.+?/)objects/(?:pack/[^/]+\.pack|\w\w/[0-9a-f]{38,62})")
_UNPACK_REMEDY = "add it to source.hidden, or to source.allowed if it contains no source"


class SourceCopyDetector:
    def __init__(self, app_name: str, tree: FileTree, config: SourceConfig) -> None:
        self._app_name, self._tree, self._config = app_name, tree, config
        self._is_allowed = create_path_matcher(config.allowed)

    def exclude_copies(self) -> FileTree:
        """Return the tree without archives, repositories, bytecode and backups of its code.

        Raise `UserError` where the app may need the file: for an archive that cannot be inspected,
        and for code that duplicates editable code or embeds it in an inline source map.
        """
        originals_by_copy: dict[str, str] = {}
        for path, content in self._tree.items():
            if self._is_allowed(path):
                continue
            if not (original := self._find_original(path, content)):
                self._reject_duplicate(path, content)
                continue
            if path.endswith(_CODE_EXTENSIONS) and _INLINE_SOURCE_MAP_PATTERN.search(content):
                raise UserError(
                    f"{self._app_name}: the inline source map of {path} contains {original}; "
                    f"remove the map, or add {path} to source.hidden"
                )
            git_match = _GIT_OBJECT_PATH_PATTERN.fullmatch(path)
            originals_by_copy.setdefault(git_match[1] if git_match else path, original)
        for path, original in originals_by_copy.items():
            print(
                f"pd_gym: {self._app_name}: excluding {path}, which contains a copy of {original}",
                file=sys.stderr,
            )
        repositories = tuple(path for path in originals_by_copy if path.endswith("/"))
        return {
            path: content
            for path, content in self._tree.items()
            if path not in originals_by_copy and not path.startswith(repositories)
        }

    def reject_copies(self, files: FileTree, directory: str) -> None:
        """Raise `UserError` for a copy among `files`, which the agent can read in `directory`."""
        for relative_path, content in files.items():
            path = f"{directory}/{relative_path}"
            if not self._is_allowed(path) and (original := self._find_original(path, content)):
                raise UserError(
                    f"{self._app_name}: {path} contains a copy of {original}, and an agent can "
                    "read it; remove it"
                )

    @functools.cached_property
    def _original_paths(self) -> list[str]:
        is_editable = create_path_matcher(self._config.editable)
        return [
            path for path in self._tree if path.endswith(_CODE_EXTENSIONS) and is_editable(path)
        ]

    @functools.cached_property
    def _lines_by_path(self) -> dict[str, set[bytes]]:
        return {path: _extract_lines(self._tree[path]) for path in self._original_paths}

    @functools.cached_property
    def _paths_by_line(self) -> dict[bytes, list[str]]:
        paths_by_line = collections.defaultdict(list)
        for path, lines in self._lines_by_path.items():
            for line in lines:
                paths_by_line[line].append(path)
        return paths_by_line

    def _find_original(self, path: str, content: bytes) -> str | None:
        """Return the path of an editable file of which the file at `path` contains a copy."""
        if path.endswith(".br"):  # Brotli has no magic number, and no decoder in Python's library.
            if (uncompressed_path := path.removesuffix(".br")) not in self._tree:
                raise self._build_unpack_error(path, "the Brotli format is not supported")
            return uncompressed_path if uncompressed_path in self._original_paths else None
        try:
            for member in ContainerUnpacker().iterate_members(content):
                if original := self._match_member(member) or self._match_derived_file(member):
                    return original
        except UnpackError as error:
            uncompressed_path = posixpath.splitext(path)[0]  # Of app.js.zst, for example.
            if uncompressed_path in self._original_paths:
                return uncompressed_path
            raise self._build_unpack_error(path, str(error)) from None
        return self._match_derived_file(content) or self._match_backup(path, content)

    def _reject_duplicate(self, path: str, content: bytes) -> None:
        """Raise `UserError` for a copy of app.js at a path like clone/app.js or app_v2.js."""
        parts = path.split("/")
        candidates = {"/".join(parts[index:]) for index in range(1, len(parts))}
        candidates = (candidates | {_VERSION_SUFFIX_PATTERN.sub("", path)}) - {path}
        if not path.endswith(_SCRIPT_EXTENSIONS) or not candidates & self._tree.keys():
            return
        for original, line_count, fraction in self._count_shared_lines(content):
            if original in candidates and line_count > 2 and fraction >= _MIN_BACKUP_LINE_FRACTION:
                raise UserError(
                    f"{self._app_name}: {path} is a copy of {original}; add the unused one to "
                    f"source.hidden, or {path} to source.allowed if the app needs both"
                )

    def _build_unpack_error(self, path: str, reason: str) -> UserError:
        return UserError(
            f"{self._app_name}: cannot check {path} for source code: {reason}; {_UNPACK_REMEDY}"
        )

    def _count_shared_lines(self, content: bytes) -> Iterator[tuple[str, int, float]]:
        """Yield an editable path, its count of lines in `content`, and their fraction."""
        shared_lines = _extract_lines(content) & self._paths_by_line.keys()
        line_counts = collections.Counter(
            path for line in shared_lines for path in self._paths_by_line[line]
        )
        for path, line_count in sorted(line_counts.items()):
            fraction = line_count / len(self._lines_by_path[path])
            # One or two lines may be boilerplate, unless they are the whole file.
            if line_count > 2 or content.endswith(self._tree[path]):
                yield path, line_count, fraction

    def _match_member(self, content: bytes) -> str | None:
        for path, line_count, fraction in self._count_shared_lines(content):
            if _is_similar(line_count, fraction):
                return path
        return None

    def _match_derived_file(self, content: bytes) -> str | None:
        """Match Python bytecode by file name and defined names, and source maps by content."""
        if not _PYTHON_BYTECODE_PATTERN.match(content):
            return next(filter(None, map(self._match_member, _read_source_maps(content))), None)
        for path in self._original_paths:
            if path.endswith(".py") and posixpath.basename(path).encode() in content:
                names = [*map(b"".join, _PYTHON_DEFINITION_PATTERN.findall(self._tree[path]))]
                if 2 * sum(name in content for name in names) > len(names):
                    return path
        return None

    def _match_backup(self, path: str, content: bytes) -> str | None:
        """Match a script under another extension, or a file whose name marks it as a backup."""
        is_code, marker_count = path.endswith(_CODE_EXTENSIONS), _count_backup_markers(path)
        if is_code and not marker_count:  # The app may use either copy.
            return None
        name = posixpath.basename(path)
        for original, line_count, fraction in self._count_shared_lines(content):
            original_name = posixpath.basename(original)
            if not is_code and original_name in name and _is_similar(line_count, fraction):
                return original
            if is_code:
                has_related_name = posixpath.splitext(original_name)[0] in name
                is_backup = has_related_name and marker_count > _count_backup_markers(original)
            else:
                is_backup = marker_count > 0 or original.endswith(_SCRIPT_EXTENSIONS)
            if is_backup and fraction >= _MIN_BACKUP_LINE_FRACTION:
                return original
        return None


def _is_similar(line_count: int, fraction: float) -> bool:
    return line_count >= _MIN_MEMBER_LINE_COUNT or fraction >= _MIN_MEMBER_LINE_FRACTION


def _count_backup_markers(path: str) -> int:
    return len(_BACKUP_PATH_PATTERN.findall(path))


def _extract_lines(content: bytes) -> set[bytes]:
    """Return the distinctive lines of `content`, without whitespace. Comments are excluded."""
    lines = content.translate(None, b" \t\r").replace(b"\0", b"\n").split(b"\n")
    return {
        line
        for line in lines
        if len(line) >= _MIN_LINE_BYTES and not line.startswith(_COMMENT_PREFIXES)
    }


def _read_source_maps(content: bytes) -> Iterator[bytes]:
    """Yield the sources embedded in `content`, if it is a source map or has an inline one."""
    source_maps = [content]
    for encoded_map in _INLINE_SOURCE_MAP_PATTERN.findall(content):
        with contextlib.suppress(binascii.Error):
            source_maps.append(base64.b64decode(encoded_map))
    for source_map in source_maps:
        text = source_map.decode(errors="replace") if b'"sourcesContent"' in source_map else ""
        for match in _SOURCE_MAP_CONTENT_PATTERN.finditer(text):
            with contextlib.suppress(ValueError, TypeError):
                for source in json.JSONDecoder().raw_decode(text, match.end())[0]:
                    yield str(source).encode(errors="replace")
