"""Extracts a page's exceptions, console errors and failed requests from DevTools events."""

from dataclasses import dataclass
from typing import Literal

from pd_gym.browser.cdp import Json


@dataclass(frozen=True)
class PageError:
    kind: Literal["exception", "console", "http", "navigation"]
    message: str
    """The line that an agent sees."""
    status: int = 0
    """Only an `http` error has a status and a path."""
    path: str = ""

    def __str__(self) -> str:
        return self.message


def extract_page_error(method: str, event: Json, origin: str) -> PageError | None:
    """Return the error that the DevTools event reports, if any."""
    match method:
        case "Runtime.exceptionThrown":
            return PageError("exception", format_exception_details(event["exceptionDetails"]))
        case "Runtime.consoleAPICalled" if event["type"] in ("error", "assert"):
            parts = (str(item.get("value", item.get("description", ""))) for item in event["args"])
            return PageError("console", "console.error: " + " ".join(parts)[:500])
        case "Network.responseReceived" if (status := event["response"]["status"]) >= 400:
            path = event["response"]["url"].removeprefix(origin)
            if path.startswith("/") and event["type"] != "Other":
                return PageError("http", f"HTTP {status} from {path[:200]}", status, path)
        case "Network.loadingFailed" if event["type"] == "Document" and not event.get("canceled"):
            return PageError("navigation", f"the page did not load: {event['errorText']}")
    return None


def format_exception_details(details: Json) -> str:
    text = str(details.get("exception", {}).get("description") or details["text"])[:600]
    if "\n    at " not in text and details.get("url"):  # A syntax error has no stack.
        text += f"\n    at {details['url'][:200]}:{details['lineNumber'] + 1}"
    return text
