"""Installation of seccomp filters, and interception of sleep syscalls."""

import _socket
import ctypes
import fcntl
import os
import struct

_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_NEW_LISTENER = 1, 8
_SECCOMP_IOCTL_NOTIF_RECV, _SECCOMP_IOCTL_NOTIF_SEND, _SECCOMP_USER_NOTIF_FLAG_CONTINUE = (
    0xC0502100,
    0xC0182101,
    1,
)

_libc = ctypes.CDLL(None, use_errno=True)


def _call_libc(name: str, *arguments: int) -> int:
    result: int = getattr(_libc, name)(*map(ctypes.c_ulong, arguments))
    if result < 0:
        raise RuntimeError(f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def set_undumpable() -> None:
    _call_libc("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def install_filter(syscall_number: int, bpf_program: bytes, flags: int = 0) -> int:
    """Install `bpf_program`. `syscall_number` is that of the seccomp syscall."""
    code = ctypes.create_string_buffer(bpf_program)
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(bpf_program) // 8, ctypes.addressof(code))
    )
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return _call_libc(
        "syscall", syscall_number, _SECCOMP_SET_MODE_FILTER, flags, ctypes.addressof(header)
    )


class SleepInterceptor:
    """Created before a fork. The child calls `send_listener`, the parent `receive_listener`."""

    def __init__(self) -> None:
        self._parent_socket, self._child_socket = _socket.socketpair()
        self.fd = -1
        """Readable when the program enters a sleep syscall."""
        self.notification_id = b""

    def send_listener(self, syscall_number: int, bpf_program: bytes) -> None:
        listener = struct.pack(
            "i", install_filter(syscall_number, bpf_program, _SECCOMP_FILTER_FLAG_NEW_LISTENER)
        )
        self._child_socket.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener)])

    def receive_listener(self) -> None:
        self._child_socket.close()
        ancillary_data = self._parent_socket.recvmsg(1, _socket.CMSG_LEN(4))[1]
        self.fd = struct.unpack("i", ancillary_data[0][2])[0]
        self._parent_socket.close()

    def receive_notification(self) -> None:
        self.notification_id = self._call_ioctl(_SECCOMP_IOCTL_NOTIF_RECV, bytes(80))[:8]

    def resume_syscall(self) -> None:
        self._call_ioctl(
            _SECCOMP_IOCTL_NOTIF_SEND,
            self.notification_id + struct.pack("qiI", 0, 0, _SECCOMP_USER_NOTIF_FLAG_CONTINUE),
        )
        self.notification_id = b""

    def _call_ioctl(self, request: int, data: bytes) -> bytes:
        try:
            return fcntl.ioctl(self.fd, request, data)
        except FileNotFoundError:  # A signal interrupted the syscall.
            return b""
