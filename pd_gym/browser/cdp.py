"""The DevTools protocol over Chromium's pipe: JSON messages, each terminated by a NUL byte."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, cast

import orjson

from pd_gym.errors import CrashError

Json = dict[str, Any]
CdpListener = Callable[[str, Json], None]
CdpCommandSender = Callable[..., asyncio.Future[Json]]


class CdpError(Exception):
    """Chromium returned an error for a command, usually because the document was unloaded."""


class CdpConnection(asyncio.Protocol):
    def __init__(self) -> None:
        self._command_ids = itertools.count(1)
        self._pending_commands: dict[int, tuple[str, asyncio.Future[Json]]] = {}
        self._receive_buffer = bytearray()
        self.listeners: dict[str, CdpListener] = {}
        """By session id. Each also gets browser-level events, and finally `disconnected`."""
        self.disconnected = False
        self._transport: asyncio.Transport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.disconnected = True
        for session_id in {"", *self.listeners}:
            self.end_session(session_id, "the browser ended")

    def end_session(self, session_id: str, reason: str) -> None:
        for command_id, (owner_session_id, future) in list(self._pending_commands.items()):
            if owner_session_id == session_id:
                del self._pending_commands[command_id]
                if not future.done():
                    future.set_exception(CrashError(reason))
        if listener := self.listeners.pop(session_id, None):
            listener("disconnected", {"reason": reason})

    def data_received(self, data: bytes) -> None:
        self._receive_buffer += data
        if b"\0" in data:
            *messages, self._receive_buffer = self._receive_buffer.split(b"\0")
            for message in messages:
                self._dispatch_message(_parse_message(message))

    def _dispatch_message(self, message: Json) -> None:
        if "id" in message:
            _, future = self._pending_commands.pop(message["id"], ("", None))
            if future is None or future.done():
                return
            if "error" in message:
                future.set_exception(CdpError(message["error"]["message"]))
            else:
                future.set_result(message["result"])
        elif "sessionId" not in message:
            for listener in list(self.listeners.values()):
                listener(message["method"], message["params"])
        elif message["sessionId"] in self.listeners:
            self.listeners[message["sessionId"]](message["method"], message["params"])

    def send_command(
        self, method: str, session_id: str = "", /, **params: Any
    ) -> asyncio.Future[Json]:
        """Send the command immediately and in order. The response need not be awaited."""
        future: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda completed: completed.cancelled() or completed.exception())
        if self.disconnected or (session_id and session_id not in self.listeners):
            future.set_exception(
                CrashError("the browser ended" if self.disconnected else "the page crashed")
            )
            return future
        message = {
            "id": (command_id := next(self._command_ids)),
            "method": method,
            "params": params,
        }
        self._pending_commands[command_id] = (session_id, future)
        if session_id:
            message["sessionId"] = session_id
        assert self._transport
        self._transport.write(orjson.dumps(message) + b"\0")
        return future


def _parse_message(message: bytearray) -> Json:
    try:
        return cast(Json, orjson.loads(message))
    except orjson.JSONDecodeError:  # A page can log half of a surrogate pair.
        return cast(Json, orjson.loads(message.replace(b"\\ud", b"\\uf")))
