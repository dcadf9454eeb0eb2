"""The HTTP behavior of `openai:MODEL`: pooling, redirects, proxies, headers and billing."""

import asyncio
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from pd_gym import SyncEngine
from pd_gym.errors import UserError
from pd_gym.policies import journal
from pd_gym.policies.journal import EventLog, Pause, Unavailable
from pd_gym.policies.openai.client import OpenAIChatModel
from pd_gym.policies.openai.config import EndpointConfig, TokenPrices
from pd_gym.spec.run import AgentConfig
from tests.policies.model_server import run_model_server

MESSAGES = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def clear_client_variables(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("OPENAI_"):
            monkeypatch.delenv(name)


def create_chat_model(base_url):
    prices = TokenPrices(prompt=1, reply=1)
    config = EndpointConfig(base_url=base_url, prices=prices, retries=0, timeout=60)
    return OpenAIChatModel("tiny", AgentConfig(policy="openai:tiny"), config)


def request_reply(base_url, messages=MESSAGES):
    return asyncio.run(create_chat_model(base_url).complete(messages, []))


def count_client_sockets(server):
    port = urlsplit(server.url).port
    connections = psutil.Process().net_connections()
    return sum(connection.raddr[1:] == (port,) for connection in connections)


def test_connection_is_reused_until_engine_closes(model):
    chat_model = create_chat_model(model.url)
    with SyncEngine() as engine:
        for _ in range(3):
            engine.run_coroutine(chat_model.complete(MESSAGES, []))
        assert (len(model.requests), len(model.connections)) == (3, 1)
        assert count_client_sockets(model) == 1
    assert count_client_sockets(model) == 0


def test_each_event_loop_has_a_separate_pool(model):
    chat_model = create_chat_model(model.url)
    with SyncEngine() as engine:
        for _ in range(2):
            engine.run_coroutine(chat_model.complete(MESSAGES, []))
            asyncio.run(chat_model.complete(MESSAGES, []))
            assert count_client_sockets(model) == 1
    assert len(model.connections) == 3


def test_redirect_is_not_followed(model):
    with run_model_server() as redirect_target:
        model.set_responses((307, "", {"Location": f"{redirect_target.url}/chat/completions"}))
        with pytest.raises(Pause, match="answered 307"):
            request_reply(model.url)
    assert redirect_target.requests == []


def test_library_does_not_retry(model):
    model.set_responses((500, ""))
    with pytest.raises(Unavailable, match="answered 500"):
        request_reply(model.url)
    assert len(model.requests) == 1


def test_refused_connection_costs_nothing():
    event_log = EventLog()

    async def send_request(base_url):
        journal.ACTIVE_EVENT_LOG.set(event_log)
        await create_chat_model(base_url).complete(MESSAGES, [])

    with socket.socket() as unlistened_socket, pytest.raises(Unavailable, match="ConnectError"):
        unlistened_socket.bind(("127.0.0.1", 0))
        asyncio.run(send_request(f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}/v1"))
    assert event_log.usage.cost == 0


def test_lone_surrogate_is_serialized(model):
    request_reply(model.url, messages := [{"role": "user", "content": "\ud800"}])
    assert model.requests[0]["messages"] == messages


@pytest.mark.parametrize(("api_key", "expected_header"), [("", None), ("abc", "Bearer abc")])
def test_only_api_key_variable_reaches_server(model, monkeypatch, api_key, expected_header):
    monkeypatch.setenv("OPENAI_API_KEY", api_key)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer other\nX-Secret: 1")
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "other")
    request_reply(model.url)
    assert model.authorization_headers == {expected_header}
    assert "content-type" in model.header_names
    assert not [name for name in model.header_names if name.startswith(("x-", "openai-"))]


def test_non_ascii_api_key_raises(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "clé")
    with pytest.raises(UserError, match="printable ASCII"):
        create_chat_model(model.url)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [("127.0.0.1", "", False), ("127.0.0.2", "", True), ("127.0.0.2", "127.0.0.2", False)],
)
def test_proxy_applies_except_to_localhost_and_no_proxy(monkeypatch, host, no_proxy, is_proxied):
    with run_model_server() as proxy, run_model_server(host) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        request_reply(server.url)
    assert (len(proxy.requests), len(server.requests)) == (is_proxied, not is_proxied)


def test_invalid_proxy_pauses_run(monkeypatch):
    with run_model_server("127.0.0.2") as server:
        monkeypatch.setenv("HTTP_PROXY", server.url.replace("http", "unknown"))
        with pytest.raises(Pause, match="invalid proxy"):
            request_reply(server.url)


@pytest.mark.integration
def test_client_module_does_not_import_openai():
    code = "import sys, pd_gym.policies.openai.client; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
