"""The shell and the file tools. Every path is opened inside the sandbox, never on the host."""

import errno
import posixpath
import re

from pd_gym.episode.tools import definitions, pagination
from pd_gym.episode.workspace import Workspace
from pd_gym.errors import SandboxRequestError, ToolError, suggest_nearest_name

MAX_FILE_BYTES = 8 << 20
_SEARCH_TIMEOUT_SECONDS = 20


async def run_bash(workspace: Workspace, call: definitions.BashCall) -> str:
    instance = await workspace.get_instance()
    argv = ["bash", "-c", call.command]
    result = await instance.sandbox.run_command(
        argv, instance.env, call.timeout, max_output_bytes=pagination.MAX_PAGE_LENGTH // 2
    )
    status_line = (
        f"[stopped after {call.timeout:g} s]"
        if result.timed_out
        else f"[exit {result.exit_status}]"
    )
    text = "\n".join(filter(None, [result.output.rstrip("\n"), result.oom_message, status_line]))
    return text + await workspace.sync_files()


async def view_path(workspace: Workspace, call: definitions.ViewCall) -> str:
    prefix = _get_relative_path(call.path) + "/"
    child_paths = [path for path in workspace.tree if prefix == "./" or path.startswith(prefix)]
    if child_paths:
        lines = sorted(child_paths)
    else:
        content = await _read_workspace_file(workspace, call.path)
        if b"\0" in content[:8000]:
            raise ToolError(f"{call.path} is not text; it has {len(content)} bytes")
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        rows = text.removesuffix("\n").split("\n")
        lines = [f"{line_number}\t{row}" for line_number, row in enumerate(rows, 1)]
    selected_lines = lines[call.start - 1 : call.end]
    if not selected_lines:
        raise ToolError(f"{call.path} has lines 1 to {len(lines)}")
    page_lines = pagination.paginate_lines(selected_lines[: pagination.MAX_PAGE_LENGTH])[0]
    if len(page_lines) < len(selected_lines):
        page_lines.append(
            f"[{len(lines)} lines in all; go on with start={call.start + len(page_lines)}]"
        )
    return "\n".join(page_lines)


async def search_files(workspace: Workspace, call: definitions.SearchCall) -> str:
    instance = await workspace.get_instance()
    excluded_directories = (".git", "node_modules", *workspace.spec.generated_directories)
    argv = [
        "grep",
        "-rnIHE",
        "-D",
        "skip",
        *(f"--exclude-dir={name}" for name in excluded_directories),
    ]
    argv += ["-e", call.pattern, "--", call.path]
    result = await instance.sandbox.run_command(
        argv, {}, _SEARCH_TIMEOUT_SECONDS, max_output_bytes=1 << 20
    )
    if result.timed_out or result.exit_status > 1:
        raise ToolError(
            "the search took too long" if result.timed_out else result.output.strip()[:500]
        )
    rows = [row.removeprefix("./")[:300] for row in result.output.split("\n") if row]
    page_lines = pagination.paginate_lines(sorted(rows, key=lambda row: row.partition(":")[0]))[0]
    if len(page_lines) < len(rows):
        page_lines.append("[more lines match; narrow the pattern or the path]")
    return "\n".join(page_lines) or "No line matches."


async def edit_file(workspace: Workspace, call: definitions.EditCall) -> str:
    content = await _read_workspace_file(workspace, call.path)
    old, new = call.old.encode(), call.new.encode()
    if content.count(b"\r\n") == content.count(b"\n") > 0:  # `view` does not show the CRs.
        old, new = (re.sub(rb"\r?\n", b"\r\n", text) for text in (old, new))
    if (match_count := content.count(old)) != 1:
        raise ToolError(f"`old` occurs {match_count} times in {call.path}; it must occur once")
    line_number = content.count(b"\n", 0, content.index(old)) + 1
    sync_message = await _write_workspace_file(workspace, call.path, content.replace(old, new))
    return f"Edited {call.path} at line {line_number}.{sync_message}"


async def write_file(workspace: Workspace, call: definitions.WriteCall) -> str:
    sync_message = await _write_workspace_file(workspace, call.path, call.content.encode())
    return f"Wrote {call.path}.{sync_message}"


def _get_relative_path(path: str) -> str:
    return posixpath.relpath(posixpath.join("/app", path), "/app")


async def _read_workspace_file(workspace: Workspace, path: str) -> bytes:
    try:
        return await (await workspace.get_instance()).sandbox.read(path, MAX_FILE_BYTES)
    except ToolError as error:
        hint = ""
        if isinstance(error, SandboxRequestError) and error.errno == errno.ENOENT:
            hint = f"; {suggest_nearest_name(_get_relative_path(path), workspace.tree)}"
        raise ToolError(f"{path}: {error}{hint}") from None


async def _write_workspace_file(workspace: Workspace, path: str, content: bytes) -> str:
    relative_path = _get_relative_path(path)
    if not relative_path.startswith("../") and not workspace.spec.is_editable(relative_path):
        editable_patterns = ", ".join(workspace.spec.editable_patterns)
        raise ToolError(f"{path} is not editable; these are: {editable_patterns}")
    try:
        await (await workspace.get_instance()).sandbox.write(path, content)
    except ToolError as error:
        raise ToolError(f"{path}: {error}") from None
    return await workspace.sync_files()
