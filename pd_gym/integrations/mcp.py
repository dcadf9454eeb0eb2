"""One episode as an MCP server."""

import base64
import contextlib
import json
import sys

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from starlette.types import ASGIApp

from pd_gym.episode.core import Episode
from pd_gym.episode.observation import Observation
from pd_gym.episode.tools import definitions
from pd_gym.errors import ClosedError, UserError
from pd_gym.integrations import http_server

McpRequestContext = ServerRequestContext[object]
MAX_CONNECTIONS = 32

_TASK_TOOL = types.Tool(
    name="task",
    description="Show the task. Call this first; it costs no step.",
    input_schema={"type": "object", "properties": {}},
)
"""Not every client shows a server's instructions to its model."""


async def _run_step(episode: Episode, action: definitions.Action) -> Observation:
    """Give the client an error observation where `Episode.step` raises."""
    try:
        return await episode.step(action)
    except ClosedError:
        return Observation("error: the episode has ended", error=True)
    except UserError as error:  # A host dependency is missing. The stop reason is `fault`.
        print(f"pd-gym: {error}", file=sys.stderr)
        with contextlib.suppress(UserError):
            await episode.finish()
        return Observation("error: the episode cannot go on", error=True)


def create_mcp_server(episode: Episode) -> Server[object]:
    tools = [
        types.Tool(
            name=function["name"],
            description=function["description"],
            input_schema=function["parameters"],
        )
        for function in (schema["function"] for schema in episode.tool_schemas)
    ]

    async def list_tools(_: McpRequestContext, _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_TASK_TOOL, *tools])

    async def call_tool(
        _: McpRequestContext, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if call.name == _TASK_TOOL.name:
            return types.CallToolResult(content=[types.TextContent(text=episode.task.statement)])
        observation = await _run_step(episode, {"name": call.name, "arguments": call.arguments})
        content: list[types.ContentBlock] = [types.TextContent(text=observation.text)]
        for screenshot in observation.screenshots.values():
            encoded_image = base64.b64encode(screenshot).decode()
            content.append(types.ImageContent(data=encoded_image, mime_type="image/jpeg"))
        tool_result = types.CallToolResult(content=content, is_error=observation.error)
        if episode.result:
            result = episode.result.to_dict()
            tool_result.content.append(types.TextContent(text=f"It is over: {json.dumps(result)}"))
            tool_result.structured_content = result
        return tool_result

    return Server(
        "pd-gym",
        instructions=episode.task.statement,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve_stdio(episode: Episode) -> None:
    """Serve `episode` until standard input is closed."""
    server = create_mcp_server(episode)
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def create_http_app(episode: Episode) -> ASGIApp:
    """Return a stateless app, so that a client that reconnects continues the same episode."""
    return create_mcp_server(episode).streamable_http_app(
        stateless_http=True, json_response=True, max_request_body_size=http_server.MAX_BODY_BYTES
    )
