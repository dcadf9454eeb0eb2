"""HTTP/1 message heads, parsed with h11. Bodies are never parsed."""

import functools
import re
from collections.abc import Callable, Container
from typing import Generic, NamedTuple, TypeVar

import h11

MAX_HEAD_BYTES = 1 << 18

_MAX_MEMOIZED_HEAD_BYTES = 4096
_END_OF_HEAD_PATTERN = re.compile(rb"\n\r?\n")
_HOP_BY_HOP_HEADERS = (b"connection", b"keep-alive", b"proxy-connection")
_PLACEHOLDER_REQUEST = h11.Request(method="GET", target="/", headers=[("Host", "localhost")])
"""h11 accepts a 1xx response only after it has sent a request."""

T = TypeVar("T")


class _Header(NamedTuple):
    lowercase_name: bytes
    value: bytes
    line: bytes


class HttpHead:
    def __init__(self, headers: tuple[_Header, ...]) -> None:
        self._headers = list(headers)

    def get_header_values(self, lowercase_name: bytes) -> list[bytes]:
        return [value for name, value, _ in self._headers if name == lowercase_name]

    def has_header(self, lowercase_name: bytes, prefixes: bytes | tuple[bytes, ...] = b"") -> bool:
        """Return whether a value of the header, in lower case, starts with one of `prefixes`."""
        for name, value, _ in self._headers:
            if name == lowercase_name and value.lower().startswith(prefixes):
                return True
        return False

    def add_header(self, name: bytes, value: bytes) -> None:
        self._headers.append(_create_header(name, value))

    def remove_headers(self, lowercase_names: Container[bytes]) -> None:
        self._headers = [header for header in self._headers if header[0] not in lowercase_names]

    def disable_keep_alive(self) -> None:
        self.remove_headers(_HOP_BY_HOP_HEADERS)
        self.add_header(b"Connection", b"close")

    def _serialize_headers(self) -> bytes:
        return b"".join([header.line for header in self._headers]) + b"\r\n"


class RequestHead(HttpHead):
    def __init__(self, data: bytes) -> None:
        event, headers = _parse_head(data, is_request=True)
        assert isinstance(event, h11.Request)
        super().__init__(headers)
        self.method, self.target, self._version = event.method, event.target, event.http_version

    def serialize_head(self) -> bytes:
        request_line = b"%s %s HTTP/%s\r\n" % (self.method, self.target, self._version)
        return request_line + self._serialize_headers()


class ResponseHead(HttpHead):
    def __init__(self, data: bytes) -> None:
        event, headers = _parse_head(data, is_request=False)
        assert not isinstance(event, h11.Request)
        super().__init__(headers)
        self.status_code, self._reason = event.status_code, event.reason
        self._version = event.http_version

    def serialize_head(self) -> bytes:
        status_line = b"HTTP/%s %d %s\r\n" % (self._version, self.status_code, self._reason)
        return status_line + self._serialize_headers()


class HeadReader(Generic[T]):
    """A buffer that parses the first head of a stream. It skips 1xx responses."""

    def __init__(self, parse_head: Callable[[bytes], T]) -> None:
        self._parse_head = parse_head
        self._buffer = b""

    def feed_data(self, data: bytes) -> tuple[T, bytes] | None:
        """Return the head and the bytes after it, or None while the head is incomplete.

        Raise `h11.RemoteProtocolError` if the head is malformed or exceeds `MAX_HEAD_BYTES`.
        """
        buffer, offset = self._buffer + data, 0
        while match := _END_OF_HEAD_PATTERN.search(buffer, offset, offset + MAX_HEAD_BYTES):
            head, offset = self._parse_head(buffer[offset : match.end()]), match.end()
            if not (isinstance(head, ResponseHead) and head.status_code < 200):
                return head, buffer[offset:]
        self._buffer = buffer[offset:]
        if len(self._buffer) > MAX_HEAD_BYTES:
            raise h11.RemoteProtocolError(f"the head exceeds {MAX_HEAD_BYTES} bytes")
        return None


_HeadEvent = h11.Request | h11.InformationalResponse | h11.Response


def _create_header(name: bytes, value: bytes) -> _Header:
    return _Header(name.lower(), value, b"%s: %s\r\n" % (name, value))


def _parse_head(data: bytes, is_request: bool) -> tuple[_HeadEvent, tuple[_Header, ...]]:
    """Memoize short request heads, which repeat. A response head differs in its `Date`."""
    is_memoized = is_request and len(data) <= _MAX_MEMOIZED_HEAD_BYTES
    return (_run_parser if is_memoized else _run_parser.__wrapped__)(data, is_request)


@functools.lru_cache(maxsize=1024)
def _run_parser(data: bytes, is_request: bool) -> tuple[_HeadEvent, tuple[_Header, ...]]:
    connection = h11.Connection(h11.SERVER if is_request else h11.CLIENT)
    if not is_request:
        connection.send(_PLACEHOLDER_REQUEST)
    connection.receive_data(data)
    event = connection.next_event()
    if not isinstance(event, _HeadEvent) or not event.http_version.startswith(b"1."):
        raise h11.RemoteProtocolError("the head is not HTTP/1")
    return event, tuple(_create_header(*header) for header in event.headers.raw_items())
