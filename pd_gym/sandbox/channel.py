"""The host's end of the streams that `guest/streams.py` serves. All input is untrusted."""

import asyncio
import itertools
import json
import struct
from collections.abc import Callable
from typing import Any, Protocol

from pd_gym.concurrency import start_background_task
from pd_gym.errors import CrashError

_HEADER = struct.Struct(">BII")
_OPEN, _DATA, _END = 0, 1, 2
_MAX_FRAME_BYTES = 600 << 20

ChannelResponse = tuple[dict[str, Any], bytes]


class SandboxTransport(Protocol):
    """The standard input and output of a sandbox's first process."""

    async def read(self, size: int) -> bytes:
        """Read exactly `size` bytes. Raise EOFError or OSError if the sandbox has exited."""

    def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """Kill every process in the sandbox, and return the stderr of process 1."""


class ChannelStream:
    def __init__(
        self, channel: "Channel", stream_id: int, on_data: Callable[[bytes], None]
    ) -> None:
        self._channel = channel
        self._stream_id = stream_id
        self.on_data = on_data
        self.response_future: asyncio.Future[ChannelResponse] = (
            asyncio.get_running_loop().create_future()
        )
        """The final response. It has the key `disconnect_reason` if the sandbox died first."""

    def write(self, data: bytes) -> None:
        if not self.response_future.done():
            self._channel.send_frame(_DATA, self._stream_id, data)

    def close(self) -> None:
        if self._channel.streams.pop(self._stream_id, None):
            self._channel.send_frame(_END, self._stream_id, b"")
            self.response_future.set_result(({"closed": True}, b""))

    async def wait_for_response(self) -> ChannelResponse:
        result, body = await asyncio.shield(self.response_future)
        if "disconnect_reason" in result:
            raise CrashError(f"the sandbox ended: {result['disconnect_reason']}")
        return result, body


class Channel:
    def __init__(self, transport: SandboxTransport) -> None:
        self._transport = transport
        self._stream_ids = itertools.count()
        self.streams: dict[int, ChannelStream] = {}
        self.disconnect_reason = ""
        self._reader_task = start_background_task(self._read_frames())

    def open_stream(
        self,
        request: dict[str, Any],
        body: bytes = b"",
        on_data: Callable[[bytes], None] = lambda _: None,
    ) -> ChannelStream:
        stream_id = next(self._stream_ids)
        stream = ChannelStream(self, stream_id, on_data)
        if self.disconnect_reason:
            stream.response_future.set_result(({"disconnect_reason": self.disconnect_reason}, b""))
        else:
            self.streams[stream_id] = stream
            self.send_frame(_OPEN, stream_id, json.dumps(request).encode() + b"\n" + body)
        return stream

    def send_frame(self, frame_type: int, stream_id: int, payload: bytes) -> None:
        if not self.disconnect_reason:
            self._transport.write(_HEADER.pack(frame_type, stream_id, len(payload)) + payload)

    async def close(self) -> None:
        await asyncio.sleep(0)  # A task that is cancelled before it starts skips its cleanup.
        if not self.disconnect_reason:
            self._reader_task.cancel()
        await asyncio.wait([self._reader_task])

    async def _read_frames(self) -> None:
        try:
            while True:
                frame_type, stream_id, size = _HEADER.unpack(
                    await self._transport.read(_HEADER.size)
                )
                if size > _MAX_FRAME_BYTES:
                    break
                payload = await self._transport.read(size)
                if stream_id in self.streams and frame_type == _DATA:
                    self.streams[stream_id].on_data(payload)
                elif stream_id in self.streams:
                    line, _, body = payload.partition(b"\n")
                    result = dict(json.loads(line))
                    self.streams.pop(stream_id).response_future.set_result((result, body))
        finally:
            self.disconnect_reason = "it was stopped"
            try:
                stderr = await self._transport.close()
                self.disconnect_reason = stderr.strip() or self.disconnect_reason
            finally:
                while self.streams:
                    self.streams.popitem()[1].response_future.set_result(
                        ({"disconnect_reason": self.disconnect_reason}, b"")
                    )
