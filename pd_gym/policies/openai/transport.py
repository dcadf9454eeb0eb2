"""Pooled HTTP connections to a model server, through the `openai` package."""

import asyncio
import urllib.request
from urllib.parse import urlsplit

import httpx2
import openai

from pd_gym.concurrency import start_background_task
from pd_gym.policies.journal import Pause
from pd_gym.policies.openai.errors import NoResponseError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_CONNECTION_LIMITS = httpx2.Limits(
    max_connections=None,  # The number of running episodes is the limit.
    max_keepalive_connections=None,
    keepalive_expiry=4,  # vLLM and llama.cpp close an idle connection after 5 seconds.
)
_ALLOWED_HEADERS = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}


class CompletionTransport:
    """One connection pool for each event loop that sends requests.

    A pool is closed when its loop cancels its tasks, as `Engine.close` and `asyncio.run` do.
    """

    def __init__(self, base_url: str, api_key: str, timeout_seconds: float) -> None:
        self._base_url = base_url.rstrip("/")
        self._api_key = api_key
        self._timeout_seconds = timeout_seconds
        self._clients_by_loop: dict[asyncio.AbstractEventLoop, openai.AsyncOpenAI] = {}

    async def send_request(self, body: bytes) -> httpx2.Response:
        """POST `body` once, and return the response whatever its status."""
        client = self._get_client()
        try:
            # The client's own timeout would apply to each read, not to the complete request.
            async with asyncio.timeout(self._timeout_seconds):
                # `chat.completions.create` cannot serialize a lone surrogate.
                return await client.post("/chat/completions", cast_to=httpx2.Response, content=body)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            was_sent = not isinstance(cause, httpx2.ConnectError)
            raise NoResponseError(f"{type(cause).__name__}: {cause}", was_sent) from None
        except TimeoutError:
            raise NoResponseError(f"timed out after {self._timeout_seconds:g} s") from None

    def _get_client(self) -> openai.AsyncOpenAI:
        loop = asyncio.get_running_loop()
        if loop not in self._clients_by_loop:
            self._clients_by_loop[loop] = self._create_client()
            start_background_task(self._close_client_on_cancellation(loop))
        return self._clients_by_loop[loop]

    async def _close_client_on_cancellation(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            await loop.create_future()
        finally:
            await self._clients_by_loop.pop(loop).close()

    def _create_client(self) -> openai.AsyncOpenAI:
        try:
            transport = httpx2.AsyncHTTPTransport(
                proxy=_get_proxy_url(self._base_url), limits=_CONNECTION_LIMITS
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise Pause(f"invalid proxy or certificate variable: {error}") from None
        http_client = httpx2.AsyncClient(
            transport=transport,
            follow_redirects=False,
            event_hooks={"request": [self._restrict_headers]},
        )
        return openai.AsyncOpenAI(
            api_key="unused",  # Required, but `_restrict_headers` decides what is sent.
            base_url=self._base_url,
            max_retries=0,  # The caller retries, since each attempt is metered.
            timeout=None,
            http_client=http_client,
        )

    async def _restrict_headers(self, request: httpx2.Request) -> None:
        """Remove what the package adds from variables such as OPENAI_ORG_ID, and set the key."""
        for name in request.headers.keys() - _ALLOWED_HEADERS:
            del request.headers[name]
        if self._api_key:
            request.headers["Authorization"] = f"Bearer {self._api_key}"


def _get_proxy_url(base_url: str) -> str | None:
    """Apply HTTP_PROXY, HTTPS_PROXY and NO_PROXY. A loopback host never uses a proxy."""
    url = urlsplit(base_url)
    proxy_url = urllib.request.getproxies().get(url.scheme)
    if not proxy_url or url.hostname in _LOOPBACK_HOSTS or urllib.request.proxy_bypass(url.netloc):
        return None
    return proxy_url if "://" in proxy_url else f"http://{proxy_url}"
