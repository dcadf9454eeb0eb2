"""A policy that knows the traces and the gold patch, and acts through the ordinary tools."""

import base64
import difflib
import itertools
import shlex
from collections.abc import Iterator
from typing import Any

from pd_gym.browser.locators import find_node
from pd_gym.episode.core import Episode
from pd_gym.families.web.tool_handler import WebToolHandler
from pd_gym.families.web.windows import BrowserWindow
from pd_gym.masking.patch import compute_changes, decode_lines
from pd_gym.policies.baselines.scripted import SUBMIT_ACTION
from pd_gym.runtime.install.archive import create_tar_gz
from pd_gym.spec.catalog import App
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import get_inputs

_MAX_WRITE_CALLS = 100
"""New files that get one `write` each. An app can have more files than an episode has steps."""
_MAX_WRITE_BYTES = 3 << 19
"""Bytes in one `write`."""
_ARCHIVE_PATH = "/tmp/files.tar.gz.base64"


def build_tool_call(name: str, **arguments: object) -> dict[str, Any]:
    return {"name": name, "arguments": arguments}


def generate_edit_calls(before: FileTree, after: FileTree) -> Iterator[dict[str, Any]]:
    """Yield the tool calls that turn `before` into `after`."""
    if removed_paths := sorted(before.keys() - after.keys()):
        yield build_tool_call("bash", command=shlex.join(["rm", "--", *removed_paths]))
    archived_files: FileTree = {}
    new_file_counter = itertools.count()
    for path, content in compute_changes(before, after).items():
        if content is None:
            continue
        if not _is_text(content) or (
            path not in before and next(new_file_counter) >= _MAX_WRITE_CALLS
        ):
            archived_files[path] = content
        elif before.get(path):
            yield from _generate_replacement_calls(path, before[path], content)
        else:
            yield build_tool_call("write", path=path, content=content.decode())
    if archived_files:
        yield from _generate_archive_calls(archived_files)


def _is_text(content: bytes) -> bool:
    return len(content) <= _MAX_WRITE_BYTES and content.decode(errors="ignore").encode() == content


def _generate_archive_calls(files: FileTree) -> Iterator[dict[str, Any]]:
    text = base64.b64encode(create_tar_gz(files)).decode()
    for chunk_index, offset in enumerate(range(0, len(text), _MAX_WRITE_BYTES)):
        yield build_tool_call(
            "write",
            path=f"{_ARCHIVE_PATH}.{chunk_index:03}",
            content=text[offset : offset + _MAX_WRITE_BYTES],
        )
    yield build_tool_call(
        "bash", command=f"cat {_ARCHIVE_PATH}.* | base64 -d | tar -xzm && rm {_ARCHIVE_PATH}.*"
    )


def _generate_replacement_calls(path: str, before: bytes, after: bytes) -> Iterator[dict[str, Any]]:
    old, new = decode_lines(before), decode_lines(after)
    for group in reversed(list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(2))):
        (_, start, _, new_start, _), (_, _, end, _, new_end) = group[0], group[-1]
        replacement = new[new_start:new_end]
        while "".join(old).count("".join(old[start:end])) != 1:
            extended_start = max(start - 1, 0)
            replacement = [*old[extended_start:start], *replacement, *old[end : end + 1]]
            start, end = extended_start, end + 1
        yield build_tool_call(
            "edit", path=path, old="".join(old[start:end]), new="".join(replacement)
        )
        old[start:end] = replacement


class OraclePolicy:
    """A policy that navigates the lineage on the reference, applies the gold patch, and submits.

    Before it submits, it repeats the lineage on the current app. A rebuild uses the longest one.
    """

    async def play(self, episode: Episode) -> None:
        edit_calls = list(
            generate_edit_calls(episode.grader.initial_files, episode.grader.gold_files)
        )
        web_handler = (
            episode.tool_handler if isinstance(episode.tool_handler, WebToolHandler) else None
        )
        prerequisite_count = len(web_handler.prerequisite_steps) if web_handler else 0
        if web_handler:
            await self._navigate_lineage(
                episode,
                web_handler.grader.reference_app.app,
                "reference",
                web_handler.reference,
                prerequisite_count,
                len(edit_calls) + 2,
            )
        for action in edit_calls:
            for _ in range(2):  # Retry once, in case the sandbox restarted during the call.
                if episode.result or not (await episode.step(action)).error:
                    break
        if web_handler:
            await self._navigate_lineage(
                episode,
                web_handler.grader.reference_app.app,
                "current",
                web_handler.current,
                prerequisite_count,
                1,
            )
        if episode.result is None:
            await episode.step(SUBMIT_ACTION)

    async def _navigate_lineage(
        self,
        episode: Episode,
        app: App,
        target: str,
        window: BrowserWindow,
        prerequisite_count: int,
        reserved_steps: int,
    ) -> None:
        """Skip the prerequisite steps. Stop at an error, or when `reserved_steps` remain."""

        async def call_browser(**arguments: str) -> bool:
            if episode.result or episode.max_steps - episode.step_count <= reserved_steps:
                return False
            observation = await episode.step(build_tool_call("browser", target=target, **arguments))
            return not observation.error

        lineage = max(map(app.get_lineage, episode.task.lineage[-1:] or app.traces), key=len)
        inputs = get_inputs(lineage, 0)
        if not await call_browser(action="observe"):
            return
        steps = [step.substitute_inputs(inputs) for trace in lineage for step in trace.steps]
        for step in steps[prerequisite_count:]:
            locators = {
                key: locator for key, locator in (("ref", step.on), ("to", step.to)) if locator
            }
            if not all(find_node(window.snapshot.nodes, locator) for locator in locators.values()):
                await call_browser(action="wait", text="1")
            nodes = {
                key: find_node(window.snapshot.nodes, locator) for key, locator in locators.items()
            }
            arguments = {key: f"e{node.ref}" for key, node in nodes.items() if node}
            if len(arguments) < len(locators):
                return
            if not await call_browser(
                action=step.action, **arguments, **({"text": step.text} if step.text else {})
            ):
                return
