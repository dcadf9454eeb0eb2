"""`pd-gym serve`, tested with the mcp package's client."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from pd_gym.integrations.mcp import MAX_CONNECTIONS
from pd_gym.policies.baselines.oracle import build_tool_call
from tests.policies.malformed_output import MALFORMED_ARGUMENTS

from .support import (
    AUTH_HEADERS,
    FIX_TICK_ACTION,
    GOLD_ACTIONS,
    PD_GYM_COMMAND,
    SUBMIT_ACTION,
    TIMEOUT_SECONDS,
    run_server,
)

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]
SERVE_COMMAND = [*PD_GYM_COMMAND, "serve", "pantry.tick"]
OBSERVE_ACTION = build_tool_call("browser", target="reference")


def connect_stdio(*options, mode="auto", **env):
    command, *arguments = map(str, [*SERVE_COMMAND, *options])
    parameters = StdioServerParameters(command=command, args=arguments, env={**os.environ, **env})
    return Client(parameters, mode=mode)


@contextlib.asynccontextmanager
async def connect_http(url, mode="auto"):
    async with (
        httpx2.AsyncClient(headers=AUTH_HEADERS, timeout=TIMEOUT_SECONDS, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def call_tools(connection, *actions):
    async def run_client():
        async with connection as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"task", "browser", "bash", "submit"} <= names
            assert client.instructions == "Mend tick."
            return [await client.call_tool(**action) for action in actions]

    return asyncio.run(run_client())


def test_gold_actions_pass_over_stdio(tmp_path):
    client = connect_stdio("--result", result := tmp_path / "r.jsonl", "--seed", 7, "--screenshots")
    task, page, invalid, edit, end, after_end = call_tools(
        client,
        build_tool_call("task"),
        OBSERVE_ACTION,
        build_tool_call("vew"),
        *GOLD_ACTIONS,
        OBSERVE_ACTION,
    )
    assert task.content[0].text == "Mend tick."
    assert '- button "Add"' in page.content[0].text and page.content[1].mime_type == "image/jpeg"
    assert invalid.is_error and "the nearest is 'view'" in invalid.content[0].text
    assert not edit.is_error and edit.structured_content is None
    expected = {"outcome": "pass", "reward": 1, "chain": 1, "stop_reason": "submit"}
    assert end.structured_content == expected and after_end.is_error
    assert (
        json.loads(result.read_text()) == {"task": "pantry.tick", "seed": 7, "steps": 4} | expected
    )


def test_empty_episode_fails_with_legacy_handshake():
    (end,) = call_tools(connect_stdio(mode="legacy"), SUBMIT_ACTION)
    assert (end.structured_content["outcome"], end.structured_content["reward"]) == ("fail", 0)


@pytest.mark.parametrize(
    ("browser", "actions"), [("false", GOLD_ACTIONS), ("no-such-program", [OBSERVE_ACTION])]
)
def test_infrastructure_error_has_no_reward(browser, actions):
    *_, end = call_tools(connect_stdio(PD_GYM_CHROMIUM=browser), *actions)
    assert end.structured_content["outcome"] == "ungraded"
    assert end.structured_content["reward"] is None


def test_end_of_input_submits():
    process = subprocess.run(
        SERVE_COMMAND, input="", capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (process.returncode, process.stdout, json.loads(process.stderr)["reward"]) == (1, "", 0)


def test_http_requires_token_survives_reconnects_and_grades_on_sigterm():
    with run_server([*SERVE_COMMAND, "--http"]) as (server, url):
        assert url.startswith("http://127.0.0.1:")
        submit = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": SUBMIT_ACTION}
        rejected_headers = [
            {},
            {"Authorization": "Bearer wrong"},
            AUTH_HEADERS | {"Host": "elsewhere.test"},
        ]
        responses = [
            httpx2.post(url, json=submit, headers=headers, trust_env=False)
            for headers in rejected_headers
        ]
        assert [response.status_code for response in responses] == [401, 401, 421]
        call_tools(connect_http(url), FIX_TICK_ACTION)
        (search_result,) = call_tools(
            connect_http(url, "legacy"), build_tool_call("search", pattern="= not items")
        )
        assert "server.py" in search_result.content[0].text
        with contextlib.ExitStack() as connections:
            address = ("127.0.0.1", urlsplit(url).port)
            for _ in range(2 * MAX_CONNECTIONS + 1):
                last_connection = connections.enter_context(
                    socket.create_connection(address, TIMEOUT_SECONDS)
                )
            assert last_connection.recv(1) == b""
            server.terminate()
            assert server.wait(TIMEOUT_SECONDS) == 0
        assert json.loads(server.stderr.readlines()[-1])["reward"] == 1


def test_sigint_exits_without_grading():
    with run_server([*SERVE_COMMAND, "--http"]) as (server, url):
        call_tools(connect_http(url), FIX_TICK_ACTION)
        server.send_signal(signal.SIGINT)
        assert (server.wait(TIMEOUT_SECONDS), server.stderr.read().strip()) == (130, "")


def format_request(name, arguments, request_id="1"):
    """Return a JSON-RPC request. Each parameter is JSON text, which need not be valid."""
    params = f'{{"name": {name}, "arguments": {arguments}}}'
    return f'{{"jsonrpc": "2.0", "id": {request_id}, "method": "tools/call", "params": {params}}}'


MALFORMED_REQUESTS = [
    *(format_request('"view"', arguments) for arguments in MALFORMED_ARGUMENTS.values()),
    *(format_request(name, "{}") for name in ('""', '"\\ud800"', "null")),
    format_request('"vew"', "{}", request_id='"\\ud800"'),
]
INITIALIZE_REQUEST = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


def test_malformed_requests_and_disconnect_over_http_are_graded():
    headers = AUTH_HEADERS | {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    with run_server([*SERVE_COMMAND, "--http"]) as (server, url):
        with httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False) as http:
            for request in MALFORMED_REQUESTS:
                response = http.post(url, content=request).json()
                assert "error" in response or response["result"]["isError"], request[:100]
            with pytest.raises(httpx2.ReadTimeout):
                request = format_request('"bash"', '{"command": "sleep 2"}')
                http.post(url, content=request, timeout=httpx2.Timeout(60, read=0.5))
        server.terminate()
        stderr = server.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert (server.returncode, json.loads(stderr.splitlines()[-1])["outcome"]) == (1, "fail")


@pytest.mark.parametrize("closes_output", [False, True])
def test_malformed_requests_and_disconnect_over_stdio_are_graded(tmp_path, closes_output):
    command = [*SERVE_COMMAND, "--result", result_path := tmp_path / "result.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if closes_output:
            server.stdout.close()
        lines = [json.dumps(INITIALIZE_REQUEST), *MALFORMED_REQUESTS]
        server.communicate("\n".join(lines).encode() + b"\n\xff\0\n", TIMEOUT_SECONDS)
    assert (server.returncode, json.loads(result_path.read_text())["outcome"]) == (1, "fail")
