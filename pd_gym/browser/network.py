"""Tracks a page's loads and requests on the session that also evaluates in it.

Chromium sends these events before the response to a later evaluation, so a page is idle when an
evaluation returns and nothing here is pending or new.
"""

import asyncio
import time
from collections.abc import Sequence

from pd_gym.browser.cdp import Json

_AWAITED_RESOURCE_TYPES = ("XHR", "Fetch", "Script", "Stylesheet")
_MEDIA_RESOURCE_TYPES = ("Image", "Font")
_INFRASTRUCTURE_ERRORS = ("ERR_FAILED", "ERR_PROXY_CONNECTION_FAILED", "ERR_INSUFFICIENT_RESOURCES")
_NAVIGATION_START_TIMEOUT_SECONDS = 3.0
"""A navigation that was requested but has not started by then is ignored."""
_DOWNLOAD_START_TIMEOUT_SECONDS = 10.0
"""The same for a download, which starts only when its server has responded."""


class NetworkMonitor:
    def __init__(self, long_polls: Sequence[str]) -> None:
        self._long_polls = long_polls
        self._navigation_request_times: dict[str, float] = {}
        self._pending_activities: dict[str, tuple[str, str]] = {}
        """The frame and the name of each load, request and download."""
        self._uncommitted_request_id = ""
        """The request of a navigation that has its response, but no document yet."""
        self._expected_download_count, self._download_expected_time = 0, 0.0
        self.changed = asyncio.Event()
        self.activity_count = 0
        """Incremented whenever an activity begins."""
        self.pending_media_requests: set[str] = set()
        """The images and fonts that are loading. Only a screenshot waits for them."""
        self.media_request_count = 0
        self.document_request_count = 0

        self.last_document_was_post = False
        """Whether the last document is the response to a form submission."""
        self.has_infrastructure_error = False
        """A request failed in a way that the app's server cannot cause."""

    def begin_activity(self, key: str, name: str, frame: str = "") -> None:
        self._pending_activities[key] = (frame, name)
        self.activity_count += 1

    def end_activity(self, key: str) -> None:
        if self._pending_activities.pop(key, None) or key in self.pending_media_requests:
            self.pending_media_requests.discard(key)
            self.changed.set()

    def expect_downloads(self, count: int) -> None:
        """Wait for `count` downloads, which Chromium may report after the page seems idle."""
        if count:
            self._expected_download_count += count
            self._download_expected_time = time.monotonic()
            self.activity_count += 1

    def clear_expected_downloads(self) -> None:
        self._expected_download_count = 0

    @property
    def pending_activity(self) -> str:
        now = time.monotonic()
        self._navigation_request_times = {
            frame_id: request_time
            for frame_id, request_time in self._navigation_request_times.items()
            if now - request_time < _NAVIGATION_START_TIMEOUT_SECONDS
        }
        names = [name for _, name in self._pending_activities.values()] + ["a navigation"] * len(
            self._navigation_request_times
        )
        if (
            self._expected_download_count > 0
            and now - self._download_expected_time < _DOWNLOAD_START_TIMEOUT_SECONDS
        ):
            names.append("a download to begin")
        return names[0] if names else ""

    def handle_event(self, method: str, event: Json) -> None:
        match method:
            case "Page.frameRequestedNavigation":
                if event["disposition"] == "currentTab" and event["url"].startswith("http"):
                    self._navigation_request_times[event["frameId"]] = time.monotonic()
                    self.activity_count += 1
            case "Page.frameStartedLoading":
                self._navigation_request_times.pop(event["frameId"], None)
                self.begin_activity(event["frameId"], "the page to load")
            case "Page.frameStartedNavigating":
                self._navigation_request_times.pop(event["frameId"], None)
            case "Page.frameStoppedLoading":
                self.end_activity(event["frameId"])
            case "Page.navigatedWithinDocument":
                self._navigation_request_times.pop(event["frameId"], None)
                self.changed.set()
            case "Page.frameDetached":
                self._navigation_request_times.pop(event["frameId"], None)
                self._drop_requests(event["frameId"])
                self.end_activity(event["frameId"])
            case "Page.downloadWillBegin":
                self._expected_download_count -= 1
                self.begin_activity(event["guid"], "a download")
            case "Page.frameNavigated":
                self._uncommitted_request_id = ""
                if "parentId" not in event["frame"]:
                    self.pending_media_requests.clear()
                self._drop_requests(event["frame"]["id"])
            case "Network.requestWillBeSent":
                url = event["request"]["url"]
                if event.get("type") == "Document":
                    self.document_request_count += 1
                    self.last_document_was_post = event["request"]["method"] != "GET"
                elif event.get("type") in _MEDIA_RESOURCE_TYPES:
                    self.pending_media_requests.add(event["requestId"])
                    self.media_request_count += 1
                # A worker's script has no loader, and completes on another session.
                is_awaited = event.get("type") in _AWAITED_RESOURCE_TYPES and event["loaderId"]
                if is_awaited and not any(part in url for part in self._long_polls):
                    self.begin_activity(event["requestId"], url[:200], event.get("frameId", ""))
            case "Network.responseReceived":
                # A body that is never read never finishes; the page's clock sees those that are.
                if event["type"] == "Fetch":
                    self.end_activity(event["requestId"])
                elif event["type"] == "Document" and event["response"]["status"] == 200:
                    self._uncommitted_request_id = event["requestId"]
            case "Network.loadingFinished":
                self.end_activity(event["requestId"])
            case "Network.loadingFailed":
                self.expect_downloads(event["requestId"] == self._uncommitted_request_id)
                is_infrastructure_error = event["errorText"].endswith(_INFRASTRUCTURE_ERRORS)
                self.has_infrastructure_error |= (
                    is_infrastructure_error and "corsErrorStatus" not in event
                )
                self.end_activity(event["requestId"])

    def _drop_requests(self, frame: str) -> None:
        for key in [
            key
            for key, (owner_frame, _) in self._pending_activities.items()
            if owner_frame == frame
        ]:
            self.end_activity(key)
