"""Generates a crawled route's name and purpose from its control labels and its effect."""

import re
from collections.abc import Sequence

from pd_gym.pipeline.mine.inputs import create_slug
from pd_gym.pipeline.mine.validation import RouteAttempt
from pd_gym.spec.trace import Step

_GENERIC_LABELS = ("save", "submit", "ok", "go", "add", "yes", "confirm", "update", "create", "")
_INPUT_ACTIONS = ("type", "select", "upload")


def _get_step_label(step: Step) -> str:
    text = (step.on.name or step.on.hint.partition("=")[2]) if step.on else ""
    return " ".join(re.sub(r"\$\{\w+\}", "", text).split()).strip(":.… ")


def _build_title(steps: Sequence[Step]) -> str:
    *earlier, last = (step for step in steps if step.on)
    assert last.on
    subject = re.search(r"\$\{(\w+?)(?:_\d+)?\}", last.on.name + last.on.near)
    subject_name = subject[1].replace("_", " ") if subject else last.on.role
    label = _get_step_label(last)
    if last.action == "drag":
        return "drag to reorder" if last.text else "drag to move"
    if last.action in _INPUT_ACTIONS:
        return f"set {label or subject_name}"
    if create_slug(label) in _GENERIC_LABELS:
        clicks = [step for step in earlier if step.action == "click"]
        context = next(filter(None, map(_get_step_label, [*clicks[-1:], *earlier])), subject_name)
        return (
            context
            if label and label.casefold() in context.casefold()
            else f"{label or 'open'} {context}"
        )
    return f"open {label}" if last.on.role == "link" else label


def generate_route_name(steps: Sequence[Step]) -> str:
    return create_slug(_build_title(steps)) or "step"


def generate_route_purpose(attempt: RouteAttempt) -> str:
    steps = attempt.recording.steps
    title = _build_title(steps)
    fields = ", ".join(
        f'"{label}"'
        for label in dict.fromkeys(
            _get_step_label(step) for step in steps if step.action in _INPUT_ACTIONS
        )
        if label
    )
    if attempt.input_rejected:
        effect = "turns down input that it cannot take, and says why"
    elif attempt.recording.page_states[-1].downloads:
        effect = "gives the user a file to download"
    elif attempt.storage_changed:
        effect = f"stores what is entered under {fields}" if fields else "makes a lasting change"
    elif fields:
        effect = f"shows what matches the entry under {fields}"
    else:
        effect = "leads to another view" if attempt.navigated else "changes what the page shows"
    return f"{title[0].upper()}{title[1:]}: this {effect}."
