"""Validation of the responses that a browser may have cached.

Repeating a request costs far less than making the browser fetch and compile the response again.
"""

import asyncio
import hashlib
from collections.abc import Callable

import h11

from pd_gym.runtime.proxy.http_head import HeadReader, RequestHead, ResponseHead
from pd_gym.sandbox.box import Sandbox

_MAX_CACHED_RESPONSES = 200
_MAX_CONCURRENT_REQUESTS = 4
_VALIDATION_TIMEOUT_SECONDS = 2
_CACHEABLE_STATUS_CODES = (300, 301, 308, 410)


class _ResponseDigest:
    """A hash of a response's status code, content type, location and body."""

    def __init__(self, head: ResponseHead | None = None) -> None:
        """Without `head`, the data passed to `update_digest` starts with the serialized head."""
        self.hash = hashlib.sha256()
        self._head_reader = None if head else HeadReader(ResponseHead)
        if head:
            self._hash_head(head)

    def update_digest(self, data: bytes) -> None:
        if self._head_reader is None:
            self.hash.update(data)
            return
        try:
            if message := self._head_reader.feed_data(data):
                self._head_reader = None
                self._hash_head(message[0])
                self.hash.update(message[1])
        except h11.RemoteProtocolError:  # A hash without a head matches no cached response.
            self._head_reader = None

    def _hash_head(self, head: ResponseHead) -> None:
        headers = head.get_header_values(b"content-type"), head.get_header_values(b"location")
        self.hash.update(repr((head.status_code, headers)).encode())


class CacheValidator:
    def __init__(self) -> None:
        self._cached_responses: list[tuple[RequestHead, _ResponseDigest]] = []

    def track_response(
        self, request: RequestHead, response: ResponseHead
    ) -> Callable[[bytes], None] | None:
        """If `response` is cacheable, return the callback that must receive its body."""
        if request.method != b"GET" or not _is_cacheable(response):
            return None
        digest = _ResponseDigest(response)
        self._cached_responses[_MAX_CACHED_RESPONSES:] = []
        self._cached_responses.append((request, digest))
        return digest.update_digest

    async def validate_cache(self, sandbox: Sandbox, port: int) -> bool:
        """Return whether every tracked response is unchanged. If not, clear the browser's cache."""
        is_valid = len(self._cached_responses) <= _MAX_CACHED_RESPONSES
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)

        async def validate_response(request: RequestHead, expected: _ResponseDigest) -> None:
            nonlocal is_valid
            async with semaphore:
                if not is_valid:
                    return
                actual = _ResponseDigest()
                stream = sandbox.open_connection(
                    port, actual.update_digest, request.serialize_head()
                )
                await asyncio.wait([stream.response_future], timeout=_VALIDATION_TIMEOUT_SECONDS)
                is_valid &= (
                    stream.response_future.done() and actual.hash.digest() == expected.hash.digest()
                )
                stream.close()

        await asyncio.gather(*(validate_response(*entry) for entry in self._cached_responses))
        if not is_valid:
            self._cached_responses = []
        return is_valid


def _is_cacheable(response: ResponseHead) -> bool:
    cache_control = b",".join(response.get_header_values(b"cache-control")).lower()
    if b"no-store" in cache_control or b"no-cache" in cache_control:
        return False
    return (
        b"max-age" in cache_control
        or response.status_code in _CACHEABLE_STATUS_CODES
        or response.has_header(b"last-modified")
        or response.has_header(b"expires")
    )
