"""The command prefix with which root runs Chromium as an unprivileged user."""

import contextlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

BROWSER_UID = 65533
"""Not the sandboxes' uid: before Linux 5.14, its threads would count toward their RLIMIT_NPROC."""

_UPLOAD_DIRECTORY = Path(__file__).with_name("uploads")
_MOUNT_HELPER_PATH = Path(__file__).with_name("mount_helper.py")
_PATH_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "FONTCONFIG_PATH", "FONTCONFIG_FILE")
_FONTCONFIG_PATH_PATTERN = re.compile(r"<(?:dir|include)\b[^>]*>\s*(/[^<]*?)\s*<")


def drop_privileges(executable: str, env: Mapping[str, str], profile_directory: Path) -> list[str]:
    """Give `profile_directory` to `BROWSER_UID`, and return a prefix that switches to that user.

    Raise `OSError` if the user does not exist in this namespace or cannot read a required file.
    """
    required_paths = [path for path in _list_required_paths(executable, env) if path.exists()]
    for path in required_paths:
        if not _is_world_readable(path):
            raise PermissionError(f"{path} is not world-readable")
    os.chown(profile_directory, BROWSER_UID, BROWSER_UID)
    prefix = ["setpriv", f"--reuid={BROWSER_UID}", f"--regid={BROWSER_UID}", "--clear-groups"]
    if private_paths := _find_private_paths([profile_directory, *required_paths]):
        helper = [sys.executable, "-I", "-S", str(_MOUNT_HELPER_PATH), str(BROWSER_UID)]
        return [*helper, *private_paths, "--", *prefix]
    return prefix


def _list_required_paths(executable: str, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the files that Chromium reads and that may be outside the system directories."""
    executable_path = Path(shutil.which(executable) or executable).absolute()
    yield executable_path
    if not _is_world_searchable(install_directory := executable_path.resolve().parent):
        yield from filter(_is_world_readable, install_directory.iterdir())
    yield from _UPLOAD_DIRECTORY.iterdir()
    for name in _PATH_VARIABLES:
        for path in map(Path, env.get(name, "").split(":")):
            if path.is_absolute():
                yield path
                if name.startswith("FONTCONFIG_"):
                    yield from _list_font_paths(path / "fonts.conf" if path.is_dir() else path)


def _list_font_paths(config_path: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        config = config_path.read_text(errors="replace")
        yield from map(Path, _FONTCONFIG_PATH_PATTERN.findall(config))


def _is_world_readable(path: Path) -> bool:
    return path.exists() and bool(path.stat().st_mode & stat.S_IROTH)


def _is_world_searchable(directory: Path) -> bool:
    return bool(directory.stat().st_mode & stat.S_IXOTH)


def _find_private_paths(paths: list[Path]) -> list[str]:
    """Return each of `paths` and their ancestors that is directly in a directory such as /root."""
    full_paths = {Path(form(path)) for path in paths for form in (os.path.abspath, Path.resolve)}
    entries = {entry for path in full_paths for entry in (path, *path.parents)}
    return sorted(str(entry) for entry in entries if not _is_world_searchable(entry.parent))
