"""A script that makes private paths reachable in a new mount namespace, and then runs a command.

Usage, as root: `python -I -S mount_helper.py UID PATH... -- COMMAND...`

The parent directory of each PATH is covered with a tmpfs that contains only the listed entries.
Nothing changes outside the namespace. The script exits with 126 if the kernel denies a step.
"""

import ctypes
import os
import sys

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000

_libc = ctypes.CDLL(None, use_errno=True)


def _call_libc(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _mount_filesystem(source: str, target: str, flags: int, options: bytes = b"") -> None:
    """The kernel ignores the type `tmpfs` for a bind mount and for a change of propagation."""
    paths = os.fsencode(source), os.fsencode(target)
    _call_libc("mount", *paths, b"tmpfs", ctypes.c_ulong(flags), options)


def _enter_user_namespace(uid: int) -> None:
    """Enter a user namespace that maps root and `uid` to themselves.

    Only a process that stays outside may map more than one id, so a child writes the maps.
    """
    pid = os.getpid()
    read_fd, write_fd = os.pipe()
    if not os.fork():
        try:
            os.close(write_fd)
            if os.read(read_fd, 1):
                for name in ("uid_map", "gid_map"):
                    with open(f"/proc/{pid}/{name}", "w") as file:
                        file.write(f"0 0 1\n{uid} {uid} 1\n")
        finally:
            os._exit(0)
    _call_libc("unshare", _CLONE_NEWUSER)
    os.write(write_fd, b"1")
    os.wait()


def _expose_paths(uid: int, paths: list[str]) -> None:
    try:
        _call_libc("unshare", _CLONE_NEWNS)
    except PermissionError:  # Root in a container usually lacks CAP_SYS_ADMIN.
        _enter_user_namespace(uid)
        _call_libc("unshare", _CLONE_NEWNS)
    _mount_filesystem("none", "/", _MS_REC | _MS_PRIVATE)
    sources = {path: f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in paths}
    covered_directories = set()
    for path, source in sorted(sources.items()):  # A parent sorts before its children.
        if (directory := os.path.dirname(path)) not in covered_directories:
            _mount_filesystem("tmpfs", directory, 0, b"mode=755")
            covered_directories.add(directory)
        if os.path.isdir(source):
            os.mkdir(path)
        else:
            os.close(os.open(path, os.O_CREAT))
        _mount_filesystem(source, path, _MS_BIND | _MS_REC)


def main() -> None:
    separator_index = sys.argv.index("--")
    command = sys.argv[separator_index + 1 :]
    try:
        _expose_paths(int(sys.argv[1]), sys.argv[2:separator_index])
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot expose {' '.join(sys.argv[2:separator_index])}: {error}", file=sys.stderr)
        sys.exit(126)


if __name__ == "__main__":
    main()
