"""The proxy's HTTP handling, between a raw client socket and a scripted upstream."""

import asyncio
import contextlib

import pytest

from pd_gym.runtime.proxy.gateway import Gateway
from pd_gym.runtime.proxy.http_head import MAX_HEAD_BYTES

APP_PORT = 8000
OK_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\n\r\nok"
FORWARDED_OK_RESPONSE = OK_RESPONSE.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n")


def build_request(path=b"/", headers=b"", method=b"GET"):
    return b"%s http://localhost:8000%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n" % (
        method,
        path,
        headers,
    )


class ScriptedStream:
    def __init__(self, initial_data):
        self.received_data = initial_data
        self.response_future = asyncio.get_running_loop().create_future()

    def write(self, data):
        self.received_data += data

    def close(self):
        if not self.response_future.done():
            self.response_future.set_result(None)


class ScriptedSandbox:
    """An upstream that sends `chunks` and closes, once it has received `request_suffix`."""

    def __init__(self, *chunks, request_suffix=b""):
        self.chunks, self.request_suffix = chunks, request_suffix
        self.streams, self._tasks = [], []

    def open_connection(self, port, on_data, initial_data):
        assert port == APP_PORT
        self.streams.append(stream := ScriptedStream(initial_data))
        self._tasks.append(asyncio.create_task(self._send_chunks(stream, on_data)))
        return stream

    async def _send_chunks(self, stream, on_data):
        on_data(b"")
        while not stream.received_data.endswith(self.request_suffix):
            await asyncio.sleep(0.001)
        for chunk in self.chunks:
            on_data(chunk)
        stream.close()


@contextlib.asynccontextmanager
async def open_gateway(sandbox, hide_source=False):
    with contextlib.closing(await Gateway.open()) as gateway:
        gateway.set_upstream(sandbox, APP_PORT, hide_source)
        async with asyncio.timeout(30):
            yield gateway


async def exchange_data(gateway, *request_chunks):
    """Send `request_chunks` on one connection. Return all data received until it closes."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.url.rpartition(":")[2])
    with contextlib.closing(writer):
        for chunk in request_chunks:
            writer.write(chunk)
            await asyncio.sleep(0.002)
        return await reader.read()


def send_request(sandbox, *request_chunks, hide_source=False):
    async def run_exchange():
        async with open_gateway(sandbox, hide_source) as gateway:
            return await exchange_data(gateway, *request_chunks or [build_request()])

    return asyncio.run(run_exchange())


def split_into_bytes(data):
    return [bytes([value]) for value in data]


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"not HTTP\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Ty",
        b"HTTP/1.1 2x0 OK\r\n\r\n",
        b"HTTP/2.0 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nBad Name: 1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nName: a\0b\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
        pytest.param(b"HTTP/1.1 200 OK\r\nName: " + b"a" * MAX_HEAD_BYTES, id="oversized"),
    ],
)
def test_malformed_response_head_returns_502(response):
    assert send_request(ScriptedSandbox(response)).startswith(b"HTTP/1.1 502 ")


def test_data_after_malformed_head_is_discarded():
    response = send_request(ScriptedSandbox(b"not HTTP\r\n\r\n", OK_RESPONSE))
    assert response.startswith(b"HTTP/1.1 502 ") and b"200 OK" not in response


@pytest.mark.parametrize(
    ("request_data", "status_code"),
    [
        (b"not HTTP\r\n\r\n", 400),
        (build_request(headers=b"no colon\r\n"), 400),
        (build_request().replace(b":8000", b":80001"), 403),
        (b"CONNECT localhost:8001 HTTP/1.1\r\nHost: localhost\r\n\r\n", 403),
    ],
)
def test_rejected_request_is_not_forwarded(request_data, status_code):
    sandbox = ScriptedSandbox(OK_RESPONSE)
    assert send_request(sandbox, request_data).startswith(b"HTTP/1.1 %d " % status_code)
    assert not sandbox.streams


@pytest.mark.parametrize("is_fragmented", [False, True])
def test_informational_responses_are_skipped(is_fragmented):
    data = b"HTTP/1.1 100 Continue\r\n\r\n" * 2000 + b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n"
    chunks = [data[:-99], *split_into_bytes(data[-99:] + OK_RESPONSE)]
    sandbox = ScriptedSandbox(*chunks if is_fragmented else [data + OK_RESPONSE])
    assert send_request(sandbox) == FORWARDED_OK_RESPONSE


def test_keep_alive_is_replaced_with_close_in_both_directions():
    keep_alive_headers = b"Connection: keep-alive\r\nKeep-Alive: timeout=5\r\n"
    sandbox = ScriptedSandbox(OK_RESPONSE.replace(b"OK\r\n", b"OK\r\n" + keep_alive_headers))
    request = build_request(b"/a?b", keep_alive_headers + b"Proxy-Connection: keep-alive\r\n")
    assert send_request(sandbox, request[:9], request[9:]) == FORWARDED_OK_RESPONSE
    expected_request = b"GET /a?b HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    assert sandbox.streams[0].received_data == expected_request


def test_repeated_headers_keep_order_and_case():
    head = b"HTTP/1.0 200 Fine\r\nSet-Cookie: a=\xc3\xa9\r\nX-ABC: D\r\nset-cookie: b=2\r\n"
    assert send_request(ScriptedSandbox(head + b"\r\n")) == head + b"Connection: close\r\n\r\n"


def test_chunked_bodies_are_forwarded_unchanged():
    header, body = b"Transfer-Encoding: chunked\r\n", b"4;x=y\r\n\r\n\r\n\r\n0\r\nEnd: 1\r\n\r\n"
    head = b"HTTP/1.1 200 OK\r\n" + header
    sandbox = ScriptedSandbox(head + b"\r\n" + body[:3], body[3:], request_suffix=body)
    response = send_request(sandbox, build_request(b"/", header, b"POST") + body[:3], body[3:])
    expected_suffix = header + b"Connection: close\r\n\r\n" + body
    assert response == b"HTTP/1.1 200 OK\r\n" + expected_suffix
    assert sandbox.streams[0].received_data.endswith(expected_suffix)


def test_websocket_upgrade_is_tunneled_unchanged():
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    client_data = b"GET /chat HTTP/1.1\r\nHost: localhost\r\n" + upgrade + b"\x81\x80mask"
    server_data = b"HTTP/1.1 101 Switching Protocols\r\n" + upgrade + b"\x81\x02hi"
    sandbox = ScriptedSandbox(server_data, request_suffix=client_data)
    connect_request = b"CONNECT localhost:8000 HTTP/1.1\r\nHost: localhost:8000\r\n\r\n"
    response = send_request(sandbox, connect_request, client_data, hide_source=True)
    assert response == b"HTTP/1.1 200 Connected\r\n\r\n" + server_data
    assert sandbox.streams[0].received_data == client_data


@pytest.mark.parametrize(
    ("path", "headers", "status_code"),
    [
        (b"/", b"Content-Type: TEXT/HTML\r\n", 200),
        (b"/export", b"Content-Disposition: attachment\r\n", 200),
        (b"/", b"Content-Type: text/plain\r\n", 403),
        (b"/app.js?a", b"Content-Type: text/html\r\n", 403),
        (b"/app%2Epy/", b"Content-Type: text/html\r\n", 403),
    ],
)
def test_hide_source_filters_navigations(path, headers, status_code):
    sandbox = ScriptedSandbox(b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n", b"body")
    request = build_request(path, b"Sec-Fetch-Dest: document\r\n")
    response = send_request(sandbox, request, hide_source=True)
    assert response.startswith(b"HTTP/1.1 %d " % status_code)
    assert response.endswith(b"body") == (status_code == 200)


@pytest.mark.parametrize(
    ("second_response", "is_valid"),
    [
        (OK_RESPONSE.replace(b"OK\r\n", b"OK\r\nDate: later\r\n"), True),
        (OK_RESPONSE.replace(b"\nok", b"\nno"), False),
        (OK_RESPONSE.replace(b"text/html", b"text/css"), False),
        (OK_RESPONSE.replace(b"200", b"404"), False),
        (b"not HTTP\r\n\r\nok", False),
    ],
)
def test_cache_validation_detects_changed_asset(second_response, is_valid):
    async def validate_cache():
        async with open_gateway(ScriptedSandbox(OK_RESPONSE[:-1], b"k")) as gateway:
            assert b"max-age" in await exchange_data(gateway, build_request(b"/app.js"))
            sandbox = ScriptedSandbox(*split_into_bytes(second_response))
            return await gateway.cache_validator.validate_cache(sandbox, APP_PORT)

    assert asyncio.run(validate_cache()) == is_valid
