"""Browser actions: one in-page check that the element is usable, then trusted input events."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from pd_gym.browser.cdp import CdpError, Json
from pd_gym.browser.keys import build_key_events
from pd_gym.browser.tab import Tab
from pd_gym.errors import ToolError, suggest_nearest_name
from pd_gym.spec.trace import ActionName

UPLOAD_FILES = {path.name: path for path in sorted((Path(__file__).parent / "uploads").iterdir())}
"""The only files that can be uploaded. None is a page or a script."""
MAX_WAIT_SECONDS = 60.0

_ACTIONS_REQUIRING_REF = ("click", "type", "select", "hover", "focus", "drag", "upload")
_DROP_FRACTIONS = {"": 0.5, "before": 0.25, "after": 0.75}


class ViewportPoint(NamedTuple):
    """Pixels from the window's top left corner."""

    x: int
    y: int

    def __str__(self) -> str:
        return f"{self.x},{self.y}"


ActionTarget = int | ViewportPoint
"""An element's ref, 0 for none, or a point."""


async def perform_action(
    tab: Tab, action: ActionName, ref: ActionTarget = 0, text: str = "", to: ActionTarget = 0
) -> None:
    """Perform `action`, and wait until the page is idle. `tab.snapshot` then has the result."""
    if action in _ACTIONS_REQUIRING_REF and not ref:
        raise ToolError(f"{action} needs `ref`")
    async with tab.enforce_timeout():
        if action != "observe":
            tab.clear_events()
        tab.dialogs.prompt_response = ""
        match action:
            case "click":
                await _click_element(tab, ref, text)
            case "type":
                await _type_text(tab, ref, text)
            case "select" | "focus":
                await _prepare_element(tab, action, ref, text)
            case "press":
                events = build_key_events(text or "Enter")
                if ref:
                    await _prepare_element(tab, "focus", ref)
                await _dispatch_events(tab, "Input.dispatchKeyEvent", events)
            case "hover":
                await _dispatch_mouse_events(
                    tab, [{"type": "mouseMoved", **await _prepare_element(tab, "point", ref, 0.5)}]
                )
            case "scroll":
                if text not in ("", "up", "down", "left", "right"):
                    raise ToolError("scroll takes up, down, left or right as `text`")
                await _prepare_element(tab, "scroll", ref, text or ("" if ref else "down"))
            case "drag":
                await _drag_element(tab, ref, to, text)
            case "upload":
                await _upload_file(tab, ref, text)
            case "wait":
                duration_ms = _parse_wait_seconds(text) * 1000
                await tab.wait_until_idle(
                    max_timer_delay_ms=duration_ms, time_budget_ms=duration_ms
                )
                return
            case "back" | "forward":
                await _navigate_history(tab, -1 if action == "back" else 1)
            case "reload":
                await _reload_page(tab)
            case "goto":
                await _navigate_to_path(tab, text)
        await tab.wait_until_idle()


async def resolve_element_ref(tab: Tab, target: ActionTarget) -> int:
    """Return the ref of the innermost snapshot node at `target`, or 0."""
    if isinstance(target, int):
        return target
    async with tab.enforce_timeout():
        return int(await _prepare_element(tab, "identify", target))


async def get_bounding_boxes(tab: Tab, ref: int) -> list[list[float]]:
    """Return left, top, right and bottom of each line box of the element `ref`."""
    async with tab.enforce_timeout():
        return list(await _prepare_element(tab, "boxes", ref))


def _format_target(target: ActionTarget) -> str:
    return f"what is at {target}" if isinstance(target, ViewportPoint) else f"e{target}"


async def _prepare_element(
    tab: Tab, operation: str, ref: ActionTarget, argument: object = None
) -> Any:
    try:
        response = await tab.evaluate_function(
            "prepareElement", {"operation": operation, "ref": ref, "argument": argument}
        )
    except CdpError:
        response = {"errorMessage": "is no longer on the page"}
    if "errorMessage" in response:
        raise ToolError(f"{_format_target(ref)} {response['errorMessage']}")
    return response.get("result")


async def _dispatch_events(tab: Tab, method: str, events: list[Json]) -> None:
    """Send `events` in one batch, so that a mouse move does not wait for a frame."""
    with contextlib.suppress(CdpError):  # The first event may unload the document.
        await asyncio.gather(*(tab.send_command(method, **event) for event in events))


async def _dispatch_mouse_events(tab: Tab, events: list[Json]) -> None:
    tab.mouse_used = True
    await _dispatch_events(tab, "Input.dispatchMouseEvent", events)


async def _click_element(tab: Tab, ref: ActionTarget, option: str) -> None:
    point = await _prepare_element(tab, "click", ref)
    tab.dialogs.prompt_response = (
        None if option == "dismiss" else "" if option in ("double", "right") else option
    )
    events = [{"type": "mouseMoved", **point}]
    for count in (1, 2) if option == "double" else (1,):
        press = {**point, "button": "right" if option == "right" else "left", "clickCount": count}
        events += [{"type": "mousePressed", **press}, {"type": "mouseReleased", **press}]
    await _dispatch_mouse_events(tab, events)


async def _type_text(tab: Tab, ref: ActionTarget, text: str) -> None:
    if await _prepare_element(tab, "type", ref, text) != "insert":
        return
    if text:
        # The final keyUp is for pages that listen to key events instead of input events.
        await _dispatch_events(tab, "Input.insertText", [{"text": text}])
        await _dispatch_events(tab, "Input.dispatchKeyEvent", build_key_events(text[-1])[1:])
    else:
        await _dispatch_events(tab, "Input.dispatchKeyEvent", build_key_events("Delete"))


async def _drag_element(tab: Tab, ref: ActionTarget, to: ActionTarget, position: str) -> None:
    if not to or position not in _DROP_FRACTIONS:
        raise ToolError("drag needs `to`, and takes before or after as `text`")
    await _prepare_element(tab, "point", to, _DROP_FRACTIONS[position])
    start = await _prepare_element(tab, "point", ref, 0.5)
    held_button = {"button": "left", "buttons": 1}
    drag_data: Json = {}
    tab.event_handlers["Input.dragIntercepted"] = drag_data.update
    tab.send_command("Input.setInterceptDrags", enabled=True)

    async def move_pointer(point: Json) -> None:
        if drag_data:
            await _dispatch_events(
                tab, "Input.dispatchDragEvent", [{"type": "dragOver", **point, **drag_data}]
            )
        else:
            await _dispatch_mouse_events(tab, [{"type": "mouseMoved", **point, **held_button}])
        await tab.wait_until_idle()

    press = {"type": "mousePressed", "clickCount": 1, **start, **held_button}
    await _dispatch_mouse_events(tab, [{"type": "mouseMoved", **start}, press])
    end = start
    try:
        for offset_pixels in (6, 12):
            await move_pointer({"x": start["x"] + offset_pixels, "y": start["y"]})
        end = await _prepare_element(tab, "point", to, _DROP_FRACTIONS[position])
        if drag_data:
            await _dispatch_events(
                tab, "Input.dispatchDragEvent", [{"type": "dragEnter", **end, **drag_data}]
            )
        await move_pointer(end)
    finally:
        if drag_data:
            await _dispatch_events(
                tab, "Input.dispatchDragEvent", [{"type": "drop", **end, **drag_data}]
            )
        await _dispatch_mouse_events(
            tab, [{"type": "mouseReleased", "clickCount": 1, "button": "left", **end}]
        )
        tab.send_command("Input.setInterceptDrags", enabled=False)


async def _upload_file(tab: Tab, ref: ActionTarget, name: str) -> None:
    if name not in UPLOAD_FILES:
        suggestion = suggest_nearest_name(name, UPLOAD_FILES)
        raise ToolError(f"`text` names one of {', '.join(UPLOAD_FILES)}; {suggestion}")
    chooser: Json = {}
    tab.event_handlers["Page.fileChooserOpened"] = chooser.update
    await _click_element(tab, ref, "")
    await tab.wait_until_idle()
    if "backendNodeId" not in chooser:
        raise ToolError(f"{_format_target(ref)} opens no file chooser")
    files = [str(UPLOAD_FILES[name])]
    await tab.send_command(
        "DOM.setFileInputFiles", files=files, backendNodeId=chooser["backendNodeId"]
    )


def _parse_wait_seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or 10)) <= MAX_WAIT_SECONDS:
            return seconds
    raise ToolError(f"wait takes up to {MAX_WAIT_SECONDS:.0f} seconds as `text`")


async def _navigate_history(tab: Tab, offset: int) -> None:
    history = await tab.send_command("Page.getNavigationHistory")
    index = history["currentIndex"] + offset
    entry = dict(enumerate(history["entries"])).get(index)
    if entry is None or entry["url"] == "about:blank":
        raise ToolError(f"there is no page to go {'back' if offset < 0 else 'forward'} to")
    await tab.send_command("Page.navigateToHistoryEntry", entryId=entry["id"])


async def _reload_page(tab: Tab) -> None:
    """Request the current URL again, without resubmitting a form."""
    if not tab.snapshot.url.startswith("/"):
        await _navigate_to_path(tab, "/")
    elif "#" in tab.snapshot.url:
        await tab.send_command("Page.reload")
    else:
        await _navigate_to_path(tab, tab.snapshot.url)


async def _navigate_to_path(tab: Tab, path: str) -> None:
    path = path.removeprefix(tab.config.origin)
    if not path.startswith("/") or len(path) > 8000:
        raise ToolError("goto takes a path of the app, starting with /, as `text`")
    await tab.send_command("Page.navigate", url=tab.config.origin + path)
