"""A real HTTP server on loopback that returns scripted chat completions."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Iterator

import pytest
from aiohttp import web

from tests.engine_support import run_coroutine

NO_RESPONSE, DISCONNECT = "no response", "disconnect"

MockResponse = dict | tuple[int, str] | tuple[int, str, dict[str, str]] | str
"""A completion; a status, a body and optional headers; NO_RESPONSE; or DISCONNECT."""


def build_completion(*actions: dict, text: str | None = None, **extra: object) -> dict:
    calls = [
        {
            "id": f"c{index}",
            "type": "function",
            "function": {
                "name": action["name"],
                "arguments": json.dumps(action.get("arguments", {})),
            },
        }
        for index, action in enumerate(actions)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": calls or None}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return {"choices": [{"message": message}], "usage": usage, **extra}


class MockModelServer:
    def __init__(self) -> None:
        self.requests: list[dict] = []
        self.authorization_headers: set[str | None] = set()
        self.header_names: set[str] = set()
        self.connections: set[asyncio.BaseTransport] = set()
        self.response_factory: Callable[[dict], MockResponse] = lambda _: build_completion(
            {"name": "submit"}
        )

    def set_responses(self, *responses: MockResponse) -> None:
        """Return `responses` in order, and then repeat the last one."""
        first_request_number = len(self.requests) + 1
        self.response_factory = lambda _: responses[
            min(len(self.requests) - first_request_number, len(responses) - 1)
        ]

    async def start_server(self, host: str = "127.0.0.1") -> None:
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/chat/completions", self._handle_request)
        self.runner = web.AppRunner(app, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, host, 0).start()
        self.url = f"http://{host}:{self.runner.addresses[0][1]}/v1"

    async def _handle_request(self, request: web.Request) -> web.Response:
        self.requests.append(body := await request.json())
        self.authorization_headers.add(request.headers.get("Authorization"))
        self.header_names.update(name.lower() for name in request.headers)
        self.connections.add(request.transport)
        response = self.response_factory(body)
        if isinstance(response, dict):
            return web.json_response(response)
        if isinstance(response, tuple):
            return web.Response(status=response[0], text=response[1], headers=dict(*response[2:]))
        if response == DISCONNECT:
            request.transport.abort()
        return await asyncio.Future()


@contextlib.contextmanager
def run_model_server(host: str = "127.0.0.1") -> Iterator[MockModelServer]:
    server = MockModelServer()
    run_coroutine(server.start_server(host))
    try:
        yield server
    finally:
        run_coroutine(server.runner.cleanup())


@pytest.fixture
def model() -> Iterator[MockModelServer]:
    with run_model_server() as server:
        yield server
