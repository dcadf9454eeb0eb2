"""The task statement: the purpose and the route of each stage, never its expected result."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

import jinja2

from pd_gym.runtime.environment import APP_START_TIMESTAMP
from pd_gym.spec.catalog import App
from pd_gym.spec.task import Scope
from pd_gym.spec.trace import Locator, Step, Trace

_STATEMENT_TEMPLATE: jinja2.Template = jinja2.Template(
    Path(__file__).with_name("statement.txt.jinja").read_text()
)


def _format_placeholders(text: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda match: f"<{match[1].replace('_', ' ')}>", text)


def _format_locator(locator: Locator | None) -> str:
    if locator is None:
        return ""
    name = (
        f'"{_format_placeholders(locator.name)}"' if locator.name else f"the unnamed {locator.role}"
    )
    hint = f" [{_format_placeholders(locator.hint)}]" if locator.hint else ""
    return name + hint + (f' by "{_format_placeholders(locator.near)}"' if locator.near else "")


def _format_step(step: Step) -> str:
    target, text = _format_locator(step.on), _format_placeholders(step.text)
    match step.action:
        case "type":
            return f"type {text} in {target}" if "<" in text else f'type "{text}" in {target}'
        case "select":
            return f'choose "{text}" in {target}'
        case "press":
            return f"press {text or 'Enter'}" + (f" in {target}" if target else "")
        case "drag":
            return f"drag {target} {text or 'onto'} {_format_locator(step.to)}"
        case "upload":
            return f"upload {text} with {target}"
        case "click" if text in ("double", "right"):
            return f"{text}-click {target}"
        case "click" if text:
            return f"click {target} and answer {text}"
        case "goto":
            return f"go to {text}"
    return f"{step.action} {target}".strip()


def _format_route(trace: Trace) -> str:
    steps = list(trace.steps)
    while len(steps) > 1 and steps[-1].action in ("wait", "reload"):
        steps.pop()
    return f"Steps: {'; '.join(map(_format_step, steps))}."


def render_statement(
    app: App, lineage: Sequence[Trace], targets: Sequence[str], scope: Scope
) -> str:
    stages = [
        {"purpose": trace.purpose, "route": _format_route(trace), "target": trace.name in targets}
        for trace in lineage
    ]
    editable = app.manifest.source.editable
    return _STATEMENT_TEMPLATE.render(
        manifest=app.manifest,
        task_depth=len(targets),
        scope=scope,
        today=time.strftime("day %-d of %B %Y", time.gmtime(APP_START_TIMESTAMP)),
        stages=stages,
        editable="" if editable == ("*",) else ", ".join(editable),
    ).strip()
