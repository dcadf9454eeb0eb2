"""A JSON Lines server on stdin and stdout. It runs in BrowserGym's virtual environment."""

import json
import logging
import sys
import time

import playwright.sync_api
from browsergym.core.env import BrowserEnv
from browsergym.core.task import OpenEndedTask
from browsergym.utils.obs import flatten_axtree_to_str

logging.disable(logging.WARNING)
_original_launch = playwright.sync_api.BrowserType.launch
playwright.sync_api.BrowserType.launch = lambda self, **options: _original_launch(
    self, **{**options, "executable_path": sys.argv[1]}
)
GET_BID_SCRIPT = "css => document.querySelector(css)?.getAttribute('bid')"


class BrowserGymTask(OpenEndedTask):
    clock_script = ""

    def setup(self, page):
        page.context.add_init_script(self.clock_script)
        page.on("dialog", lambda dialog: dialog.accept(state["dialog_text"] or None))
        return super().setup(page)


state = {"env": None, "obs": None, "dialog_text": ""}


def reset_environment(url, clock_script, is_tuned):
    if state["env"]:
        state["env"].close()
    BrowserGymTask.clock_script = clock_script
    delay_options = {"slow_mo": 0, "pre_observation_delay": 0} if is_tuned else {}
    viewport = {"width": 1280, "height": 800}
    state["env"] = BrowserEnv(
        BrowserGymTask, {"start_url": url}, viewport, timezone_id="UTC", **delay_options
    )
    state["obs"], _ = state["env"].reset()


def find_bid(selector):
    """Return the BrowserGym id of `selector`, observing the page again until it appears."""
    env = state["env"]
    for _ in range(10):
        try:
            if bid := env.page.evaluate(GET_BID_SCRIPT, selector):
                return bid
        except playwright.sync_api.Error:
            pass
        time.sleep(0.1)
        env.step("noop(0)")
    return None


def execute_action(action, dialog_text=""):
    state["dialog_text"] = dialog_text
    state["obs"], *_ = state["env"].step(action)
    return state["obs"]["last_action_error"]


def get_observation_text():
    return flatten_axtree_to_str(state["obs"]["axtree_object"])


def get_url():
    return state["env"].page.url


def clear_storage():
    state["env"].context.clear_cookies()
    state["env"].page.evaluate("localStorage.clear(); sessionStorage.clear()")


def close_environment():
    state["env"].close()
    state["env"] = None


REQUEST_HANDLERS = {
    handler.__name__: handler
    for handler in (
        reset_environment,
        find_bid,
        execute_action,
        get_observation_text,
        get_url,
        clear_storage,
        close_environment,
    )
}
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(REQUEST_HANDLERS[name](*arguments)), flush=True)
