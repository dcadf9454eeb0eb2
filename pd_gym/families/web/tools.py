"""The tools of the web families. Their docstrings and descriptions are what a model reads."""

from typing import Literal

from pydantic import Field

from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH
from pd_gym.episode.tools.definitions import ToolArguments, ToolTarget
from pd_gym.spec.trace import ActionName


class BrowserCall(ToolArguments):
    """Act on a page and see what it shows then.

    `reference` is the working app. `current` is yours: edits take effect at your next action on
    it, and its data is kept. `text` by action: type, the new value; select, the option; press, a
    key such as Enter or Control+a; click, nothing, or `double`, `right`, `dismiss` (for a confirm
    box) or the answer to a prompt; drag, `before` or `after` the element `to`; scroll, a direction;
    upload, notes.txt, table.csv or picture.png; wait, seconds; goto, a path; observe, the number
    of a part of a long page. `reset` puts the app's data back and opens its first page.
    """

    tool_name = "browser"

    target: Literal[ToolTarget, "both"] = Field(description="`both` is for observe alone.")
    action: ActionName = "observe"
    ref: str = Field(default="", description="The element, such as e12.")
    text: str = Field(default="", max_length=100_000)
    to: str = Field(default="", description="The element to drop on.")


class ScreenshotBrowserCall(BrowserCall):
    ref: str = Field(
        default="",
        description=f"The element, such as e12; or x,y "
        f"in the {VIEWPORT_WIDTH} by {VIEWPORT_HEIGHT} screenshot.",
    )
    to: str = Field(default="", description="The element or the point to drop on.")


class CompareCall(ToolArguments):
    """Replay your actions on `reference`, since its last reset, on a fresh start of your app.

    It shows the first step after which the two pages differ. `current` is left as it is.
    """

    tool_name = "compare"
