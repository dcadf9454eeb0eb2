"""An HTTP server for an ASGI app, on a TCP port with a bearer token or on a Unix socket."""

import asyncio
import hmac
import os
import secrets
import socket
import sys
from pathlib import Path

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from pd_gym.episode.tools.definitions import MAX_ACTION_LENGTH
from pd_gym.errors import UserError

LOOPBACK_HOST = "127.0.0.1"
MAX_BODY_BYTES = 6 * MAX_ACTION_LENGTH + 4096
"""A JSON escape takes six bytes for one character."""

_TOKEN_VARIABLE = "PD_GYM_TOKEN"
_MIN_TOKEN_CHARACTERS = 16


def require_bearer_token(app: ASGIApp) -> ASGIApp:
    """Protect every path but `/health`. If PD_GYM_TOKEN is unset, generate a token and print it."""
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if not token:
        token = secrets.token_urlsafe(24)
        print(f"pd-gym: the bearer token is {token}", file=sys.stderr)
    if len(token) < _MIN_TOKEN_CHARACTERS or not token.isascii():
        raise UserError(f"{_TOKEN_VARIABLE} needs {_MIN_TOKEN_CHARACTERS} or more ASCII characters")

    async def check_token(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/health":
            return await app(scope, receive, send)
        scheme, _, client_token = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(
            client_token.encode(), token.encode()
        ):
            return await app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        response = PlainTextResponse("send the bearer token\n", 401, {"WWW-Authenticate": "Bearer"})
        await response(scope, receive, send)

    return check_token


def create_tcp_listener(port: int, host: str = LOOPBACK_HOST) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise UserError(f"cannot listen on {host}:{port}: {cause}") from None


def create_unix_listener(path: Path) -> socket.socket:
    """Listen on `path`. Write permission on that file is the only access control."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
    except OSError as error:
        listener.close()
        raise UserError(f"cannot listen on {path}: {error.strerror or error}") from None
    listener.listen()
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()
    return f"http://{host}:{port}"


async def serve_asgi_app(app: ASGIApp, listener: socket.socket, max_connections: int) -> None:
    """Serve `app`. Limit connections and sizes, so a client cannot exhaust files or memory."""

    class ConnectionLimitedProtocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            if len(self.connections) > 2 * max_connections:
                transport.abort()

    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=ConnectionLimitedProtocol,
        limit_concurrency=max_connections,
        backlog=max_connections,
        ws_max_size=MAX_BODY_BYTES,
        ws_ping_timeout=None,  # A trainer may block for a long time between steps.
        timeout_graceful_shutdown=5,
        log_level="error",
    )
    await uvicorn.Server(config).serve([listener])
