"""A model names a route after its actual effect, whatever its goal was."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pydantic import Field

from pd_gym.browser.normalization import normalize_text
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.pipeline.mine import PROMPTS_DIRECTORY
from pd_gym.pipeline.mine.inputs import create_slug
from pd_gym.pipeline.mine.validation import RouteAttempt
from pd_gym.pipeline.model_client import ModelClient, format_steps, render_prompt
from pd_gym.pipeline.recorder import RejectedError, RouteRecording
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.signals.page_state import PhraseSequence
from pd_gym.spec.trace import Route

_MAX_ATTEMPTS = 2


class LabelCall(ToolArguments):
    """Name the behaviour, and say what it is for."""

    tool_name = "label"

    name: str = Field(description="Two to four English words, verb first, such as add-card.")
    purpose: str = Field(min_length=10, max_length=400, description="One or two sentences.")


def _iterate_output_texts(recording: RouteRecording) -> Iterator[str]:
    """Yield the output texts, except single words and the control names of the statement."""
    controls = PhraseSequence(normalize_text(step.on.name) for step in recording.steps if step.on)
    for index in range(len(recording.steps)):
        for signal in recording.extract_step_signals(index):
            is_distinguishing = " " in signal.text or any(map(str.isdigit, signal.text))
            is_output = signal.kind in ("appeared", "notice", "download")
            if is_output and is_distinguishing and not controls.count_phrase(signal.text):
                yield signal.text.rstrip(" .!")


def find_leaked_text(
    purpose: str, route: Route, recording: RouteRecording, installed_app: InstalledApp
) -> str:
    """Return the first output, input or file name that `purpose` contains, or ""."""
    inputs = (text for variants in route.inputs.values() for text in variants if len(text) > 3)
    files = (PurePosixPath(path).name for path in installed_app.source if "." in path)
    purpose_tokens = PhraseSequence([normalize_text(purpose).casefold()])
    forbidden_texts = (*_iterate_output_texts(recording), *inputs, *files)
    return next(
        (
            text
            for text in forbidden_texts
            if purpose_tokens.count_phrase(normalize_text(text).casefold())
        ),
        "",
    )


async def relabel_route(
    model_client: ModelClient, installed_app: InstalledApp, route: Route, attempt: RouteAttempt
) -> Route:
    recording, leak = attempt.recording, ""
    steps = [
        (text, recording.extract_step_signals(index))
        for index, text in enumerate(format_steps(recording.steps))
    ]
    for _ in range(_MAX_ATTEMPTS):
        prompt = render_prompt(
            PROMPTS_DIRECTORY / "relabel.txt",
            manifest=installed_app.manifest,
            steps=steps,
            leak=leak,
        )
        label = await model_client.request_tool_call(prompt, LabelCall)
        purpose = " ".join(label.purpose.split())
        if not (leak := find_leaked_text(purpose, route, recording, installed_app)):
            return route.model_copy(
                update={"name": create_slug(label.name) or "step", "purpose": purpose}
            )
    raise RejectedError("its purpose gives away the answer", repr(leak))
