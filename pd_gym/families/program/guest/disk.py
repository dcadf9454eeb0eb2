"""Setup and inspection of a case's working directory. Symbolic links are never followed."""

import os
import stat

from pd_gym.families.program.guest.output_capture import MAX_OUTPUT_BYTES, RunAbortedError
from pd_gym.sandbox.guest.files import FILE_MTIME_SECONDS, clear_directory, get_signature, read_file

SYMLINK_PREFIX = b"a symbolic link to "


def list_entries(root: str) -> dict[str, os.stat_result]:
    """Return every entry below `root`, parents first."""
    entries = {}
    for name in sorted(os.listdir(root)):
        stat_result = entries[name] = os.lstat(f"{root}/{name}")
        if stat.S_ISDIR(stat_result.st_mode) and os.access(f"{root}/{name}", os.R_OK | os.X_OK):
            entries |= {
                f"{name}/{path}": stat_result
                for path, stat_result in list_entries(f"{root}/{name}").items()
            }
    return entries


def get_signatures(root: str) -> dict[str, tuple[int, ...]]:
    """Return a value that differs after any change, since a process cannot set a ctime."""
    os.chmod(root, 0o755)
    return {path: get_signature(stat_result) for path, stat_result in list_entries(root).items()}


def read_contents(root: str, remaining_bytes: int = MAX_OUTPUT_BYTES) -> dict[str, bytes]:
    """Return regular files as `path`, directories as `path/` and symbolic links as `path@`."""
    os.chmod(root, 0o755)
    contents = {}
    for path, stat_result in list_entries(root).items():
        remaining_bytes -= stat_result.st_size + 100
        if remaining_bytes < 0:
            raise RunAbortedError("output_limit")
        if stat.S_ISDIR(stat_result.st_mode):
            contents[f"{path}/"] = b""
        elif stat.S_ISLNK(stat_result.st_mode):
            contents[f"{path}@"] = SYMLINK_PREFIX + os.fsencode(os.readlink(f"{root}/{path}"))
        elif stat.S_ISREG(stat_result.st_mode):
            os.chmod(f"{root}/{path}", stat_result.st_mode | 0o400)
            contents[path] = read_file(f"{root}/{path}", stat_result.st_size)
    return contents


def populate_directory(
    root: str, files: dict[str, bytes], links: dict[str, str], executable: bool = False
) -> None:
    """Replace the contents of `root`, with a fixed mtime. Files with a shebang are executable."""
    clear_directory(root)
    for path in (*files, *links):
        os.makedirs(os.path.dirname(f"{root}/{path}"), exist_ok=True)
    for path, content in files.items():
        if not path.endswith("/"):
            with open(f"{root}/{path}", "xb") as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o755 if executable or content[:2] == b"#!" else 0o644)
    for path, target in links.items():
        os.symlink(target, f"{root}/{path}")
    os.chmod(root, 0o1777 if root == "/tmp" else 0o755)
    for path in ("", *list_entries(root)):
        os.utime(f"{root}/{path}", (FILE_MTIME_SECONDS, FILE_MTIME_SECONDS), follow_symlinks=False)
