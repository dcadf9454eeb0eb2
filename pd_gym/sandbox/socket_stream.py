"""The socket to a sandbox. The sandbox exits when it closes, so no other process may hold it."""

import asyncio
import os
import socket
import weakref
from typing import Self

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _release_inherited_sockets() -> None:
    """Point inherited sockets at /dev/null. The parent's objects still use their fd numbers."""
    with open(os.devnull) as null_file:
        for sock in _sockets:
            if sock.fileno() >= 0:
                os.dup2(null_file.fileno(), sock.fileno(), inheritable=False)
    _sockets.clear()


os.register_at_fork(after_in_child=_release_inherited_sockets)


class SocketStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, sock: socket.socket) -> Self:
        _sockets.add(sock)
        return cls(*await asyncio.open_connection(sock=sock, limit=1 << 20))

    async def read(self, size: int) -> bytes:
        return await self._reader.readexactly(size)

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    def close(self) -> None:
        self._writer.transport.abort()
