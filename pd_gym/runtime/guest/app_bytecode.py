"""A content-addressed cache of the app's bytecode, so that a start compiles only changed files.

Run as a script, it compiles all of /app and writes each file's record under /tmp/records.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_CACHE_BYTES = 24 << 20
_original_source_to_code = SourceFileLoader.source_to_code
_bytecode_cache: dict[bytes, bytes] = {}


def _get_cache_path() -> str:
    """Return the path of a file of concatenated (key, code object) records."""
    return os.environ.get("APP_BYTECODE_PATH", "/tmp/.bytecode")


def _compute_cache_key(source: bytes, path: str) -> bytes:
    salt = 2 * sys.hexversion + bool(sys.flags.optimize)
    return _imp.source_hash(salt, os.fsencode(path) + b"\0" + source)


def _serialize_record(source: bytes, path: str, code: Any) -> bytes:
    return marshal.dumps((_compute_cache_key(source, path), marshal.dumps(code)))


def _compile_with_cache(loader: Any, source: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not (isinstance(source, bytes) and str(path).startswith("/app/")):
        return _original_source_to_code(loader, source, path, *args, **kwargs)
    try:
        if not _bytecode_cache:
            _bytecode_cache[b""] = b""
            with open(_get_cache_path(), "rb") as cache_file:
                while True:
                    _bytecode_cache.update([marshal.load(cache_file)])
    except (OSError, EOFError, ValueError, TypeError):  # End of file, or a missing or corrupt file.
        pass
    if bytecode := _bytecode_cache.get(_compute_cache_key(source, path)):
        return marshal.loads(bytecode)
    code = _original_source_to_code(loader, source, path, *args)
    try:
        with open(_get_cache_path(), "ab", buffering=0) as output_file:
            if output_file.tell() < _MAX_CACHE_BYTES:
                output_file.write(_serialize_record(source, path, code))
    except OSError:
        pass
    return code


def install_hook() -> None:
    SourceFileLoader.source_to_code = _compile_with_cache  # type: ignore[assignment]


def main() -> None:
    from pathlib import Path

    for path in Path("/app").rglob("*.py"):
        try:
            source = path.read_bytes()
            code = compile(source, str(path), "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError):
            continue
        record_path = Path("/tmp/records") / path.relative_to("/app")
        record_path.parent.mkdir(parents=True, exist_ok=True)
        record_path.write_bytes(_serialize_record(source, str(path), code))


if __name__ == "__main__":
    main()
