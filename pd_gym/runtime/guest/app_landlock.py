"""A Landlock ruleset that lets a process and its descendants write only to given paths.

Usage: app_landlock.py [WRITABLE_PATH... -- COMMAND...]. With no arguments, the exit status is 0 if
the kernel supports the ruleset. Without that support the command runs unrestricted.
"""

import ctypes
import os
import struct
import sys

# The system call numbers are the same on x86-64 and arm64.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_CREATE_RULESET_VERSION = _RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_ACCESS_WRITE_FILE, _ACCESS_TRUNCATE = 1 << 1, 1 << 14
_ACCESS_MODIFY_DIRECTORY = (1 << 14) - (1 << 4)
"""REMOVE_DIR, REMOVE_FILE, every MAKE_* right, and REFER."""
_MIN_ABI_VERSION = 2
"""Version 1 denies every rename between directories, even between writable ones."""

_libc = ctypes.CDLL(None, use_errno=True)


def _call_kernel(function: str, *arguments: int | bytes) -> int:
    c_arguments = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(_libc, function)(*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _get_abi_version() -> int:
    try:
        return _call_kernel("syscall", _CREATE_RULESET, 0, 0, _CREATE_RULESET_VERSION)
    except OSError:
        return 0


def restrict_writes(writable_paths: list[str]) -> None:
    """Irreversibly deny writes outside `writable_paths`, which must exist.

    Only the calling thread, and the threads and processes that it starts later, are restricted.
    """
    abi_version = _get_abi_version()
    if abi_version < _MIN_ABI_VERSION:
        return
    file_access = _ACCESS_WRITE_FILE | (_ACCESS_TRUNCATE if abi_version >= 3 else 0)
    directory_access = file_access | _ACCESS_MODIFY_DIRECTORY
    ruleset = struct.pack("=Q", directory_access)
    ruleset_fd = _call_kernel("syscall", _CREATE_RULESET, ruleset, len(ruleset), 0)
    for path in writable_paths:
        path_fd = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", directory_access if os.path.isdir(path) else file_access, path_fd)
        _call_kernel("syscall", _ADD_RULE, ruleset_fd, _RULE_PATH_BENEATH, rule, 0)
        os.close(path_fd)
    _call_kernel("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call_kernel("syscall", _RESTRICT_SELF, ruleset_fd, 0)
    os.close(ruleset_fd)


def main() -> None:
    import _signal  # type: ignore[import-not-found]

    if len(sys.argv) == 1:
        sys.exit(_get_abi_version() < _MIN_ABI_VERSION)
    separator_index = sys.argv.index("--")
    restrict_writes(sys.argv[1:separator_index])
    argv = sys.argv[separator_index + 1 :]
    # Python ignores these signals, and an ignored signal stays ignored across exec.
    for signal_number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(signal_number, _signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        sys.exit(f"{argv[0]}: {error}")


if __name__ == "__main__":
    main()
