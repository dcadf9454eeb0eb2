"""A model drives the browser towards a goal, and its actions become a route."""

import re
from typing import Literal

from pydantic import Field

from pd_gym.browser.actions import ActionTarget
from pd_gym.browser.snapshot import SnapshotNode
from pd_gym.episode.tools import definitions
from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.families.web.element_refs import parse_action_target
from pd_gym.families.web.tools import BrowserCall
from pd_gym.families.web.windows import BrowserWindow
from pd_gym.pipeline.mine import PROMPTS_DIRECTORY, input_values
from pd_gym.pipeline.mine.inputs import (
    build_parameterized_locator,
    derive_input_name,
    generate_unique_name,
    parameterize_text,
)
from pd_gym.pipeline.model_client import ModelClient, render_prompt
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS, RejectedError, TraceRecorder
from pd_gym.policies.chat import MAX_REPLIES_WITHOUT_TOOL_CALL
from pd_gym.policies.replies import build_request_message
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.run import Message
from pd_gym.spec.trace import InputVariants, Route, Step, get_input_variants

MAX_TURN_COUNT = 30
_CLICK_MODIFIERS = ("", "double", "right", "dismiss")
"""Any other `text` of a click is the response to a prompt() dialog."""


class RecordingBrowserCall(BrowserCall):
    target: Literal["reference"] = "reference"
    variants: list[str] = Field(
        default=[], max_length=2, description="With typed text: two others that work as well."
    )


class DoneCall(definitions.ToolArguments):
    """Say that the goal is reached, or give up on it."""

    tool_name = "done"

    problem: str = Field(default="", description="Only if you give up: what stood in the way.")


COLLECTION_TOOLS: dict[str, type[definitions.ToolArguments]] = {
    "browser": RecordingBrowserCall,
    "done": DoneCall,
}


class RecordingWindow(BrowserWindow):
    """A window on the intact app that records each action that succeeds."""

    def __init__(self, navigator: TraceNavigator, parent: str | None) -> None:
        super().__init__()
        self.session = navigator.session
        self.steps: list[Step] = []
        self.inputs: dict[str, InputVariants] = {}
        self._navigator = navigator
        self._parent = parent
        self._app = navigator.session.installed_app.app
        self._ancestor_inputs = get_input_variants(self._app.get_lineage(parent))

    async def start_recording(self) -> str:
        """Navigate to the end of the parent trace, and clear the recorded steps."""
        if failure := await self._navigator.navigate_to_trace(self._parent):
            raise RejectedError("an ancestor failed", f"{failure.trace}, {failure.reason}")
        self._navigator.invalidate_position()
        self.steps, self.inputs = [], {}
        return await self.execute_call(RecordingBrowserCall())

    async def record_call(self, call: RecordingBrowserCall) -> str:
        if call.action == "reset":
            return await self.start_recording()
        nodes, all_inputs = self.snapshot.nodes, {**self._ancestor_inputs, **self.inputs}
        refs = [parse_action_target(text, self.snapshot) for text in (call.ref, call.to)]
        if not all(isinstance(ref, int) for ref in refs):
            raise ToolError("name an element by its ref; a point cannot be recorded")
        on, to = (next((node for node in nodes if node.ref == ref != 0), None) for ref in refs)
        observation = await self.execute_call(call)
        if call.action != "observe":
            is_typed = call.action == "type" or (
                call.action == "click" and call.text not in _CLICK_MODIFIERS
            )
            text = call.text
            if is_typed and on:
                text = self._parameterize_text(on, call, all_inputs)
            elif call.action in ("select", "goto"):
                text = parameterize_text(text, all_inputs)
            source, target = (
                node and build_parameterized_locator(nodes, node, all_inputs) for node in (on, to)
            )
            self.steps.append(Step(action=call.action, on=source, to=target, text=text))
        return observation

    def _parameterize_text(
        self, field: SnapshotNode, call: RecordingBrowserCall, all_inputs: dict[str, InputVariants]
    ) -> str:
        """Return the typed text as a step stores it: an earlier input, a new one, or literal."""
        text, label = call.text, f"{field.name} {field.hint}".casefold()
        if (parameterized_text := parameterize_text(text, all_inputs)) != text:
            return parameterized_text
        configured_value = input_values.find_configured_value(
            self._app.manifest.crawl.values, label
        )
        if not text or text == configured_value or set(call.variants) == {text}:
            return text
        kind = (
            "number"
            if re.fullmatch(r"[\d.]+", text)
            else input_values.infer_input_kind(field, label, " " in text)
        )
        generated_variants = input_values.generate_input_variants(kind, len(all_inputs))
        configured_variants = configured_value if isinstance(configured_value, tuple) else ()
        _, second, third, *_ = dict.fromkeys(
            (text, *filter(None, call.variants), *configured_variants, *generated_variants)
        )
        name = generate_unique_name(derive_input_name(field.name, all_inputs), all_inputs)
        self.inputs[name] = (text, second, third)
        return f"${{{name}}}"

    async def _prepare_session(
        self, ref: ActionTarget, to: ActionTarget
    ) -> tuple[BrowserSession, ActionTarget, ActionTarget]:
        return self._navigator.session, ref, to

    async def _handle_crash(self) -> None:
        """Do nothing: the caller discards the route and its session."""


async def collect_route(
    model_client: ModelClient, recorder: TraceRecorder, goal: str, parent: str | None
) -> Route:
    """Return a route for `goal` with no name or purpose yet, or raise RejectedError."""
    try:
        async with recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            window = RecordingWindow(recorder.create_reference_navigator(session, 0), parent)
            app = recorder.installed_app.app
            prompt = render_prompt(
                PROMPTS_DIRECTORY / "collect.txt",
                manifest=app.manifest,
                goal=goal,
                lineage=app.get_lineage(parent),
                page=await window.start_recording(),
            )
            failure_reason = await _run_conversation(
                model_client, window, [{"role": "user", "content": prompt}]
            )
    except (AppError, CrashError, ToolError) as error:
        raise RejectedError("the app crashed", error) from None
    if failure_reason or not window.steps:
        raise RejectedError("the model did not reach its goal", failure_reason or "it took no step")
    steps = tuple(window.steps)
    return Route(name="route", parent=parent, purpose="", inputs=window.inputs, steps=steps)


async def _run_conversation(
    model_client: ModelClient, window: RecordingWindow, messages: list[Message]
) -> str:
    """Run the tool loop. Return the reason for which the goal was not reached, or ""."""
    empty_reply_count = 0
    for _ in range(MAX_TURN_COUNT):
        reply = await model_client.request_reply(messages, COLLECTION_TOOLS)
        messages.append(build_request_message(reply))
        empty_reply_count = 0 if reply.get("tool_calls") else empty_reply_count + 1
        if empty_reply_count == MAX_REPLIES_WITHOUT_TOOL_CALL:
            return "it called no tool"
        if empty_reply_count:
            messages.append(
                {"role": "user", "content": render_prompt(PROMPTS_DIRECTORY / "no_call.txt")}
            )
        for tool_call in reply.get("tool_calls") or ():
            try:
                call = definitions.parse_action(tool_call["function"], COLLECTION_TOOLS)
                if isinstance(call, DoneCall):
                    return call.problem
                assert isinstance(call, RecordingBrowserCall)
                result = await window.record_call(call)
            except ToolError as error:
                result = f"error: {error}"
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": result})
    return f"it was not done after {MAX_TURN_COUNT} turns"
