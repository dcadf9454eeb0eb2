"""The cache directory, and checksummed entries that several processes may race to populate."""

import contextlib
import hashlib
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from pd_gym.errors import UserError

T = TypeVar("T")

_CHECKSUMS_FILENAME = ".checksums"
"""The size and CRC-32 of each file of an entry. Its mtime is the time of the last verification."""
_TIMESTAMP_TOLERANCE_NS = 20_000_000
"""File timestamps come from a coarse clock, which lags `time.time_ns` by up to one tick."""


def get_cache_directory() -> Path:
    """Return the cache root. Root uses the system's, which its unprivileged sandboxes can read."""
    if configured_directory := os.environ.get("PD_GYM_CACHE"):
        return Path(configured_directory).expanduser().resolve()
    is_root = os.geteuid() == 0
    return (platformdirs.site_cache_path if is_root else platformdirs.user_cache_path)("pd_gym")


def compute_key(*inputs: object) -> str:
    """Hash the `repr` of `inputs`, for the name of an entry that depends on them."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def ensure_entry(name: str, populate: Callable[[Path], None]) -> Path:
    """Return the directory of entry `name`, calling `populate` if it is missing or corrupt.

    The entry appears atomically. Using an intact entry needs no write permission.
    """
    directory = get_cache_directory() / name
    if _find_corrupt_file(directory):
        _populate_entry(name, populate, lambda: _find_corrupt_file(directory))
    return directory


def read_entry(name: str, populate: Callable[[Path], None], read: Callable[[Path], T]) -> T:
    """Return `read(ensure_entry(name, populate))`.

    If `read` raises, verify every checksum, rebuild the entry if one differs, and read again.
    """
    directory = ensure_entry(name, populate)
    try:
        return read(directory)
    except Exception:  # Each parser has its own exception types. The second call propagates them.
        _populate_entry(name, populate, lambda: _find_corrupt_file(directory, verify_all=True))
        return read(directory)


def _populate_entry(
    name: str, populate: Callable[[Path], None], find_corrupt_file: Callable[[], str | None]
) -> None:
    """Build entry `name` under its lock, unless another process has built it in the meantime."""
    cache_directory = get_cache_directory()
    directory = cache_directory / name
    try:
        for parent in (cache_directory, directory.parent):
            if not parent.exists():
                parent.mkdir(parents=True, exist_ok=True)
                parent.chmod(0o755)
        lock = filelock.FileLock(f"{directory}.lock").acquire()
    except OSError as error:
        if os.path.exists(directory):
            raise UserError(
                f"the cache entry {directory} is corrupt and cannot be rebuilt: {error.strerror}; "
                "delete it and run pd-gym app install with write permission, or set PD_GYM_CACHE"
            ) from None
        raise UserError(f"{name} is not in the cache {cache_directory}: {error.strerror}") from None
    with lock:
        if not (corrupt_path := find_corrupt_file()):
            return
        if directory.exists():
            print(
                f"pd_gym: {directory / corrupt_path} is missing or corrupt; rebuilding the entry",
                file=sys.stderr,
            )
        staging_directory = Path(f"{directory}.part")
        _remove_path(staging_directory)
        staging_directory.mkdir()
        populate(staging_directory)
        for path in (staging_directory, *staging_directory.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        _write_checksums(staging_directory)
        _remove_path(directory)
        staging_directory.rename(directory)


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _compute_checksum(path: str | Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _write_checksums(directory: Path) -> None:
    checksums = {
        str(path.relative_to(directory)): (path.stat().st_size, _compute_checksum(path))
        for path in directory.rglob("*")
        if path.is_file() and not path.is_symlink()
    }
    (directory / _CHECKSUMS_FILENAME).write_text(json.dumps({"files": checksums}))
    (directory / _CHECKSUMS_FILENAME).chmod(0o644)


def _find_corrupt_file(directory: Path, verify_all: bool = False) -> str | None:
    """Return the relative path of a missing or modified file, or None if the entry is intact.

    Without `verify_all`, only files whose ctime follows the last verification are read.
    """
    checksums_path, relative_path = directory / _CHECKSUMS_FILENAME, _CHECKSUMS_FILENAME
    start_time_ns = time.time_ns() - _TIMESTAMP_TOLERANCE_NS
    read_count = 0
    try:
        verified_time_ns = 0 if verify_all else checksums_path.stat().st_mtime_ns
        checksums: dict[str, list[int]] = json.loads(checksums_path.read_bytes())["files"]
        for relative_path, (size, checksum) in checksums.items():
            path = f"{directory}/{relative_path}"
            file_stat = os.stat(path)
            if file_stat.st_size != size:
                return relative_path
            if file_stat.st_ctime_ns >= verified_time_ns:
                read_count += 1
                if _compute_checksum(path) != checksum:
                    return relative_path
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return relative_path
    if read_count:
        with contextlib.suppress(OSError):  # The cache may be read-only.
            os.utime(checksums_path, ns=(start_time_ns, start_time_ns))
    return None
