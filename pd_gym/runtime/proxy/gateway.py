"""A browser context's HTTP proxy. It connects to one port of one sandbox and rejects all else.

Each connection carries one request. So only heads are parsed, and bodies, event streams and
WebSocket frames are forwarded unchanged.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Self, cast

import h11

from pd_gym.runtime.proxy import response_filter
from pd_gym.runtime.proxy.cache_validation import CacheValidator
from pd_gym.runtime.proxy.http_head import HeadReader, RequestHead, ResponseHead
from pd_gym.sandbox.box import Sandbox
from pd_gym.sandbox.channel import ChannelStream

_MAX_BUFFER_BYTES = 64 << 20


class Gateway:
    def __init__(self) -> None:
        self.sandbox: Sandbox | None = None
        self.app_port = 0
        self.hide_source = True
        """Whether to withhold source files and tracebacks from navigations, for the reference."""
        self.cache_validator = CacheValidator()
        self.paused = False
        self.connections: set[asyncio.Transport] = set()
        self._server: asyncio.Server

    @classmethod
    async def open(cls) -> Self:
        gateway = cls()
        loop = asyncio.get_running_loop()
        gateway._server = await loop.create_server(
            lambda: _ProxyConnection(gateway), "127.0.0.1", 0
        )
        return gateway

    def set_upstream(self, sandbox: Sandbox, app_port: int, hide_source: bool) -> None:
        self.sandbox, self.app_port, self.hide_source = sandbox, app_port, hide_source

    @contextlib.contextmanager
    def pause_requests(self) -> Iterator[None]:
        """Defer the requests of new connections until the context exits."""
        self.paused = True
        try:
            yield
        finally:
            self.paused = False
            for transport in self.connections:
                transport.resume_reading()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        self._server.close()
        for transport in list(self.connections):
            transport.abort()


class _ProxyConnection(asyncio.Protocol):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._request_reader = HeadReader(RequestHead)
        self._response_reader = HeadReader(ResponseHead)
        self._request: RequestHead
        self._upstream: ChannelStream | None = None
        self._upstream_handler: Callable[[bytes], None] = self._handle_response_head
        self._response_tracker: Callable[[bytes], None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._browser_transport = cast(asyncio.Transport, transport)
        self._gateway.connections.add(self._browser_transport)
        if self._gateway.paused:
            self._browser_transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gateway.connections.discard(self._browser_transport)
        if self._upstream:
            self._upstream.close()

    def data_received(self, data: bytes) -> None:
        if self._upstream:
            self._upstream.write(data)
        elif self._gateway.sandbox is None:
            self._browser_transport.abort()
        else:
            try:
                message = self._request_reader.feed_data(data)
            except h11.RemoteProtocolError:
                self._send_error(400, "The request is not HTTP.")
                return
            if message:
                self._open_upstream(self._gateway.sandbox, *message)

    def _open_upstream(self, sandbox: Sandbox, request: RequestHead, body: bytes) -> None:
        self._request, port = request, self._gateway.app_port
        authority = b"localhost:%d" % port
        if request.method == b"CONNECT" and request.target == authority:
            self._upstream_handler, initial_data = self._handle_tunnel_open, body
        elif request.target.startswith(b"http://%s/" % authority):
            request.target = request.target.removeprefix(b"http://" + authority)
            request.disable_keep_alive()
            initial_data = request.serialize_head() + body
        else:
            self._send_error(403, "Only the app can be reached.")
            return
        self._upstream = sandbox.open_connection(
            port, lambda data: self._upstream_handler(data), initial_data
        )
        self._upstream.response_future.add_done_callback(lambda _: self._handle_upstream_close())

    def _handle_tunnel_open(self, _: bytes) -> None:
        self._upstream_handler = self._forward_data
        self._forward_data(b"HTTP/1.1 200 Connected\r\n\r\n")

    def _handle_response_head(self, data: bytes) -> None:
        try:
            message = self._response_reader.feed_data(data)
        except h11.RemoteProtocolError:
            self._send_error(502, "The server's answer is not HTTP.")
            return
        if message is None:
            return
        request, (response, body), hide_source = self._request, message, self._gateway.hide_source
        if hide_source and (page := response_filter.get_replacement_response(request, response)):
            self._finish_response(page)
            return
        response.disable_keep_alive()
        response_filter.rewrite_cache_headers(request, response, hide_source)
        self._forward_data(response.serialize_head() + body)
        self._upstream_handler = self._forward_data
        self._response_tracker = self._gateway.cache_validator.track_response(request, response)
        if self._response_tracker:
            self._response_tracker(body)

    def _forward_data(self, data: bytes) -> None:
        if self._response_tracker:
            self._response_tracker(data)
        if self._browser_transport.get_write_buffer_size() > _MAX_BUFFER_BYTES:
            self._browser_transport.abort()
        elif not self._browser_transport.is_closing():
            self._browser_transport.write(data)

    def _handle_upstream_close(self) -> None:
        if self._upstream_handler == self._forward_data:
            self._browser_transport.close()
        else:
            self._send_error(502, "The server did not answer.")

    def _send_error(self, status_code: int, message: str) -> None:
        self._finish_response(response_filter.build_error_response(status_code, message))

    def _finish_response(self, response: bytes) -> None:
        """Send the complete `response`, and discard whatever the app sends afterwards."""
        self._upstream_handler = lambda _: None
        self._forward_data(response)
        self._browser_transport.close()
