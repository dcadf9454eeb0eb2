"""Which responses the browser receives and caches. With `hide_source`, it displays no code."""

import re

from pd_gym.runtime.proxy.http_head import RequestHead, ResponseHead

_CACHE_HEADERS = (b"cache-control", b"expires", b"pragma", b"vary")
_VALIDATOR_HEADERS = (b"etag", b"last-modified")
_NAVIGATION_DESTINATIONS = (b"document", b"frame", b"iframe", b"object", b"embed")
_HTML_CONTENT_TYPES = (b"text/html", b"application/xhtml")
_DATA_CONTENT_TYPES = (b"text/csv", b"image/png", b"image/jpeg", b"image/gif", b"image/webp")
_ASSET_TARGET_PATTERN = re.compile(rb"[^?]*\.(?:m?js|css|woff2?|ttf)(?:\?|$)")
_SOURCE_TARGET_PATTERN = re.compile(
    rb"[^?]*(?:\.|%2e)(?:[cm]?[jt]sx?|map|css|py|vue)(?:%\w\w|/)*(?:\?|$)", re.I
)


def build_error_response(status_code: int, message: str) -> bytes:
    body = f"<!doctype html><title>{status_code}</title><p>{message}</p>"
    head = f"HTTP/1.1 {status_code} Gateway\r\nContent-Type: text/html\r\nCache-Control: no-store"
    return f"{head}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()


def get_replacement_response(request: RequestHead, response: ResponseHead) -> bytes | None:
    """Return the error page that replaces `response` if it could display source code."""
    status_code = response.status_code
    if status_code // 100 == 5:
        return build_error_response(500, "The server failed.")
    if request.has_header(b"service-worker", b"script"):
        # A service worker could respond to navigations without passing through the gateway.
        return build_error_response(403, "Service workers are off.")
    if not _is_navigation(request) or status_code in (204, 304):
        return None
    if status_code // 100 == 3 and response.has_header(b"location"):
        return None
    if _is_get_request(request, _SOURCE_TARGET_PATTERN) or not (
        response.has_header(b"content-type", _HTML_CONTENT_TYPES + _DATA_CONTENT_TYPES)
        or response.has_header(b"content-disposition", b"attachment")
    ):
        return build_error_response(
            403 if status_code == 200 else status_code, "This address is not a page."
        )
    return None


def rewrite_cache_headers(request: RequestHead, response: ResponseHead, hide_source: bool) -> None:
    """Make assets cacheable, in place. The browser displays a cached response without a request.

    So with `hide_source`, code is cached only for the Sec-Fetch-Dest that fetched it, and without
    a validator that a navigation could use to revalidate the cached copy.
    """
    is_subresource = not _is_navigation(request)
    is_asset = response.status_code == 200 and _is_get_request(request, _ASSET_TARGET_PATTERN)
    if is_asset and (is_subresource or not hide_source):
        cache_headers = [(b"Cache-Control", b"max-age=31536000")]
        if hide_source:
            response.remove_headers(_VALIDATOR_HEADERS)
            cache_headers.append((b"Vary", b"Sec-Fetch-Dest"))
    elif (
        hide_source
        and is_subresource
        and not response.has_header(b"content-type", _DATA_CONTENT_TYPES)
    ):
        cache_headers = [(b"Cache-Control", b"no-store")]
    else:
        return
    response.remove_headers(_CACHE_HEADERS)
    for name, value in cache_headers:
        response.add_header(name, value)


def _is_navigation(request: RequestHead) -> bool:
    return request.has_header(b"sec-fetch-dest", _NAVIGATION_DESTINATIONS)


def _is_get_request(request: RequestHead, target_pattern: re.Pattern[bytes]) -> bool:
    return request.method == b"GET" and bool(target_pattern.match(request.target))
