"""Writing, reading and comparing files."""

from __future__ import annotations

import errno
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FILE_MTIME_SECONDS = 1_700_000_000
"""The mtime of every file that the host puts, so that masked files cannot be told apart."""

signatures_by_path: dict[str, tuple[int, ...]] = {}


def walk_directory(
    root: str, skip_directories: list[str], prefix: str = ""
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield directories (with a trailing slash) and regular files. Follow no symbolic link."""
    for name in os.listdir(f"{root}/{prefix}"):
        path = prefix + name
        try:
            file_stat = os.lstat(f"{root}/{path}")
            if (
                stat.S_ISDIR(file_stat.st_mode)
                and name not in skip_directories
                and f"/{path}" not in skip_directories
            ):
                yield path + "/", file_stat
                yield from walk_directory(root, skip_directories, path + "/")
            elif stat.S_ISREG(file_stat.st_mode):
                yield path, file_stat
        except FileNotFoundError:  # A running process removed it.
            continue


def get_signature(file_stat: os.stat_result) -> tuple[int, ...]:
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def open_entry(directory_fd: int, name: str, flags: int) -> int:
    try:
        return os.open(name, flags | os.O_NOFOLLOW, 0o644, dir_fd=directory_fd)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR) and stat.S_ISLNK(
            os.lstat(name, dir_fd=directory_fd).st_mode
        ):
            raise OSError(0, f"{name} is a symbolic link; give the path that it leads to") from None
        raise


def open_regular_file(path: str, flags: int) -> int:
    """Open a regular file, rejecting symbolic links in `path`. O_CREAT also creates parents."""
    *parents, name = os.path.normpath(path).lstrip("/").split("/")
    directory_fd = os.open("/", os.O_PATH)
    try:
        for parent in parents:
            if flags & os.O_CREAT and not os.access(
                parent, os.F_OK, dir_fd=directory_fd, follow_symlinks=False
            ):
                os.mkdir(parent, dir_fd=directory_fd)
            previous_fd = directory_fd
            directory_fd = open_entry(directory_fd, parent, os.O_PATH | os.O_DIRECTORY)
            os.close(previous_fd)
        fd = open_entry(directory_fd, name or ".", flags | os.O_NONBLOCK | os.O_NOCTTY)
    finally:
        os.close(directory_fd)
    file_stat = os.fstat(fd)
    if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_dev == os.stat("/proc").st_dev:
        os.close(fd)
        raise OSError(0, "Not a plain file")
    return fd


def read_file(path: str, max_bytes: int) -> bytes:
    with open(path, "rb", opener=open_regular_file) as file:
        content = file.read(min(os.fstat(file.fileno()).st_size, max_bytes) + 1)
    if len(content) > max_bytes:
        raise OSError(0, f"Larger than {max_bytes} bytes")
    return content


def write_file(path: str, content: bytes) -> None:
    with open(path, "ab", opener=open_regular_file) as file:
        if content:  # Allocate first, so that ENOSPC leaves the old content.
            os.posix_fallocate(file.fileno(), 0, len(content))
        file.truncate(0)
        file.write(content)


def remove_path(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        clear_directory(path)
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def clear_directory(directory: str) -> None:
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(directory, 0o700)
    for name in os.listdir(directory):
        remove_path(f"{directory}/{name}")


def put_files(
    body: bytes, root: str, files: list[tuple[str, int]], clear_directories: list[str]
) -> None:
    """Empty `clear_directories`, then write `files` from `body`. A size of -1 removes a file."""
    for directory in clear_directories:
        clear_directory(directory)
        for path in [path for path in signatures_by_path if path.startswith(directory + "/")]:
            del signatures_by_path[path]
    offset, created_directories = 0, set()
    for name, size in files:
        path = f"{root}/{name}"
        if not clear_directories:
            remove_path(path)
        signatures_by_path.pop(path, None)
        if size < 0:
            continue
        directory = os.path.dirname(path)
        if directory not in created_directories:
            os.makedirs(directory, 0o700, exist_ok=True)
            created_directories.add(directory)
        if not name.endswith("/"):
            fd = os.open(
                path,
                os.O_WRONLY | os.O_CREAT,
                0o700 if body[offset : offset + 2] == b"#!" else 0o600,
            )
            with open(fd, "wb") as file:
                file.write(body[offset : offset + size])
                file.flush()
                os.utime(fd, (FILE_MTIME_SECONDS, FILE_MTIME_SECONDS))
                signatures_by_path[path] = get_signature(os.fstat(fd))
            offset += size


def scan_changes(
    root: str, skip_directories: list[str], max_bytes: int
) -> tuple[dict[str, Any], bytes]:
    """Return the changes since `put_files`. Each counts at least 4 KB toward `max_bytes`."""
    files, contents, remaining_bytes = [], [], max_bytes
    missing_paths = {path for path in signatures_by_path if path.startswith(root + "/")}
    for name, file_stat in walk_directory(root, skip_directories):
        path = f"{root}/{name}"
        if signatures_by_path.get(path) != get_signature(file_stat):
            remaining_bytes -= max(file_stat.st_size, 4096)
            if remaining_bytes < 0:
                raise OSError(0, f"the changes exceed {max_bytes >> 20} MB")
            try:
                contents.append(b"" if name.endswith("/") else read_file(path, max_bytes))
            except FileNotFoundError:
                continue
            files.append((name, len(contents[-1])))
        missing_paths.discard(path)
    files += [
        (path[len(root) + 1 :], -1)
        for path in missing_paths
        if not os.path.isfile(path) or os.path.realpath(path) != path
    ]
    return {"files": files}, b"".join(contents)
