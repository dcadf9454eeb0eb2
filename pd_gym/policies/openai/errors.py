"""The classification of a failed request to a model server."""

import re
from typing import TYPE_CHECKING

from pd_gym.policies.chat import ContextOverflowError, HistoryRejectedError
from pd_gym.policies.journal import Pause, Unavailable

if TYPE_CHECKING:
    import httpx2

_MAX_RETRY_AFTER_SECONDS = 300
_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context[ _](length|size|window)|prompt is too long|model length|request too large", re.I
)
_QUOTA_ERROR_PATTERN = re.compile(
    r"insufficient[ _](quota|credit)|credit balance|billing_hard_limit", re.I
)
_UNPARSABLE_REPLY_PATTERN = re.compile(
    r"tool_use_failed|(error parsing|failed to parse) (tool call|input at pos)"
    r"|tokens remaining in message header",
    re.I,
)
_HISTORY_ERROR_PATTERN = re.compile(
    r"jinja|chat[ _]template|TemplateError|moderation|content[ _](filter|policy)", re.I
)


class NoResponseError(Exception):
    """The request timed out or its connection failed."""

    def __init__(self, reason: str, was_sent: bool = True) -> None:
        super().__init__(reason)
        self.was_sent = was_sent


class TransientError(Exception):
    """A failure that a retry may resolve."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


def is_unparsable_reply_error(response: "httpx2.Response") -> bool:
    """Return whether the server sampled a reply, and then failed to parse its tool calls."""
    return response.status_code in (400, 422, 500) and bool(
        _UNPARSABLE_REPLY_PATTERN.search(response.text)
    )


def classify_http_error(response: "httpx2.Response", message: str, is_first: bool) -> Exception:
    """Return the exception to raise.

    A rejected first request is a configuration error. A later request differs from the first only
    in what the model caused, so its rejection is attributed to the model.
    """
    status, text = response.status_code, response.text
    if status in (401, 402, 404) or _is_quota_error(response):
        return Pause(message)
    if not is_first:
        if status == 413 or _CONTEXT_OVERFLOW_PATTERN.search(text):
            return ContextOverflowError()
        if status in (400, 422) or (status in (403, 500) and _HISTORY_ERROR_PATTERN.search(text)):
            return HistoryRejectedError(message)
    if status in (408, 409, 425, 429) or status >= 500:
        return TransientError(message, _parse_retry_after(response.headers.get("Retry-After", "")))
    return Pause(message) if is_first else Unavailable(message)


def _is_quota_error(response: "httpx2.Response") -> bool:
    """Ignore a phrase that the model wrote, since a validation error may quote the request."""
    if not _QUOTA_ERROR_PATTERN.search(response.text):
        return False
    request_text = response.request.content.decode()
    return response.status_code == 429 or not _QUOTA_ERROR_PATTERN.search(request_text)


def _parse_retry_after(header: str) -> float:
    is_number = re.fullmatch(r"\d+(\.\d+)?", header)
    return min(float(header), _MAX_RETRY_AFTER_SECONDS) if is_number else 0
