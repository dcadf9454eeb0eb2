"""The guest's end of the streams that `pd_gym.sandbox.channel` opens.

Each request is a stream: the host sends OPEN with a JSON line and a body, both sides may send
DATA, and either sends END.
"""

from __future__ import annotations

import _socket
import errno
import json
import os
import select
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

HEADER = struct.Struct(">BII")
OPEN, DATA, END = 0, 1, 2

poller = select.epoll()
handlers_by_fd: dict[int, Callable[[int], None]] = {}
relays_by_stream_id: dict[int, StreamRelay] = {}


def read_exactly(size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(os.read(0, min(size, 1 << 20)))
        if not chunks[-1]:
            os._exit(0)
        size -= len(chunks[-1])
    return b"".join(chunks)


def send_frame(frame_type: int, stream_id: int, payload: bytes) -> None:
    remaining = memoryview(HEADER.pack(frame_type, stream_id, len(payload)) + payload)
    while remaining:
        remaining = remaining[os.write(1, remaining) :]


def send_response(stream_id: int, result: dict[str, Any], body: bytes = b"") -> None:
    send_frame(END, stream_id, json.dumps(result).encode() + b"\n" + body)


class StreamRelay:
    """A relay between a stream and a file descriptor."""

    def __init__(self, stream_id: int) -> None:
        self.stream_id, self.fd, self.write_buffer = stream_id, -1, b""
        relays_by_stream_id[stream_id] = self

    def attach_fd(self, fd: int) -> None:
        self.fd = fd
        os.set_blocking(fd, False)
        handlers_by_fd[fd] = self.handle_events
        poller.register(fd, select.EPOLLIN)

    def detach_fd(self) -> None:
        if self.fd >= 0:
            poller.unregister(self.fd)
            del handlers_by_fd[self.fd]
            os.close(self.fd)
            self.fd = -1

    def handle_events(self, events: int) -> None:
        if events & select.EPOLLOUT:
            self.write(b"")
        if events != select.EPOLLOUT:
            self.read()

    def read(self) -> bool:
        try:
            data = os.read(self.fd, 1 << 18)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self.handle_data(data)
        return bool(data)

    def handle_data(self, data: bytes) -> None:
        if data:
            send_frame(DATA, self.stream_id, data)
        else:
            self.end_stream({})

    def write(self, data: bytes) -> None:
        self.write_buffer += data
        if self.fd < 0:
            return
        try:
            self.write_buffer = self.write_buffer[os.write(self.fd, self.write_buffer) :]
        except BlockingIOError:
            pass
        except OSError:
            self.write_buffer = b""
        poller.modify(self.fd, select.EPOLLIN | (select.EPOLLOUT if self.write_buffer else 0))

    def end_stream(self, result: dict[str, Any], body: bytes = b"") -> None:
        self.detach_fd()
        if relays_by_stream_id.pop(self.stream_id, None):
            send_response(self.stream_id, result, body)


class SocketRelay(StreamRelay):
    """A relay to a TCP port or an abstract Unix socket. An empty DATA frame signals connection."""

    def __init__(
        self, stream_id: int, body: bytes, address: int | str, wait_until_listening: bool
    ) -> None:
        super().__init__(stream_id)
        self.address, self.write_buffer = address, body
        self.wait_until_listening = wait_until_listening
        self._socket: _socket.socket | None = None
        self.connect_socket()

    def connect_socket(self) -> None:
        """Start or poll the connection attempt. The main loop calls this until it has ended.

        There is no timeout: on a slow machine, a healthy server's backlog can be full for long.
        """
        is_unix_socket = isinstance(self.address, str)
        address = f"\0{self.address}" if is_unix_socket else ("127.0.0.1", self.address)
        if not self._socket:
            self._socket = _socket.socket(_socket.AF_UNIX if is_unix_socket else _socket.AF_INET)
            self._socket.setblocking(False)
        error_number = self._socket.connect_ex(address)
        if error_number == errno.EINPROGRESS:  # On loopback, the result is usually known by now.
            error_number = self._socket.connect_ex(address)
        if error_number in (errno.EALREADY, errno.EAGAIN):
            return
        sock, self._socket = self._socket, None
        if error_number:
            sock.close()
            if not self.wait_until_listening:
                error = OSError(error_number, os.strerror(error_number))
                self.end_stream({"error": str(error), "errno": error_number})
            return
        if not is_unix_socket:
            sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.attach_fd(sock.detach())
        send_frame(DATA, self.stream_id, b"")
        self.write(b"")
