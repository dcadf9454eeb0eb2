"""The tools that an agent can call. Their docstrings and descriptions are what a model reads."""

import inspect
import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, ValidationError

from pd_gym.errors import ToolError, suggest_nearest_name
from pd_gym.spec.serialization import FrozenModel, format_validation_error

MAX_ACTION_LENGTH = 4 << 20
"""The maximum number of characters in one action."""
_MAX_ARGUMENT_DEPTH = 8
_MAX_VALUE_COUNT = 10_000
"""The maximum number of values at one level of nesting."""
_MAX_NUMBER = 1e100

Action = Mapping[str, Any] | str
ToolTarget = Literal["reference", "current"]
FilePath = Annotated[str, Field(min_length=1, max_length=1000, description="From the workspace.")]


class ToolArguments(FrozenModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    tool_name: ClassVar[str]


class BashCall(ToolArguments):
    """Run a command in the workspace. There is no network. Long output loses its middle."""

    tool_name = "bash"

    command: str = Field(max_length=100_000)
    timeout: float = Field(default=30, gt=0, le=600, description="Seconds.")


class ViewCall(ToolArguments):
    """Show a file with line numbers, or list a folder."""

    tool_name = "view"

    path: FilePath = "."
    start: int = Field(default=1, ge=1, description="The first line.")
    end: int | None = Field(default=None, ge=1, description="The last line.")


class SearchCall(ToolArguments):
    """Find lines that match an extended regular expression."""

    tool_name = "search"

    pattern: str = Field(min_length=1, max_length=1000)
    path: FilePath = "."


class EditCall(ToolArguments):
    """Replace text that occurs exactly once in a file."""

    tool_name = "edit"

    path: FilePath
    old: str = Field(min_length=1)
    new: str


class WriteCall(ToolArguments):
    """Create a file, or replace all of it."""

    tool_name = "write"

    path: FilePath
    content: str


class SubmitCall(ToolArguments):
    """End the episode and have the workspace graded."""

    tool_name = "submit"


WORKSPACE_TOOLS = (BashCall, ViewCall, SearchCall, EditCall, WriteCall)
"""The tools that every family has, beside `submit`."""


def build_tool_schemas(
    tools: Mapping[str, type[ToolArguments]],
) -> list[dict[str, Any]]:
    """Return `tools` in the function-calling format of model servers and chat templates."""
    schemas = []
    for name, tool in tools.items():
        schema = tool.model_json_schema()
        for parameter in schema["properties"].values():
            parameter.pop("title", None)
        parameters = {
            key: schema[key] for key in ("type", "properties", "required") if key in schema
        }
        description = " ".join((inspect.getdoc(tool) or "").split())
        function = {"name": name, "description": description, "parameters": parameters}
        schemas.append({"type": "function", "function": function})
    return schemas


def _parse_json_object(value: object, description: str) -> Mapping[str, Any]:
    if isinstance(value, str):
        if len(value) > MAX_ACTION_LENGTH:
            raise ToolError(f"{description} is longer than {MAX_ACTION_LENGTH} characters")
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ToolError(f"{description} is not JSON: {error}") from None
    if not isinstance(value, Mapping):
        raise ToolError(f"{description} must be a JSON object")
    return value


def parse_action(action: object, tools: Mapping[str, type[ToolArguments]]) -> ToolArguments:
    """Validate `{"name": ..., "arguments": {...}}`, given as a mapping or as JSON text."""
    action_fields = _parse_json_object(action, "the action")
    name = action_fields.get("name")
    if not isinstance(name, str):
        raise ToolError('an action is {"name": TOOL, "arguments": {...}}')
    if name not in tools:
        raise ToolError(f"unknown tool {name[:50]!r}; {suggest_nearest_name(name[:50], tools)}")
    arguments = _parse_json_object(action_fields.get("arguments") or {}, "`arguments`")
    try:
        _check_argument_limits(name, arguments)
        non_null_arguments = {key: value for key, value in arguments.items() if value is not None}
        return tools[name].model_validate(non_null_arguments)
    except UnicodeEncodeError:
        raise ToolError(f"{name}: an argument holds half of a surrogate pair") from None
    except ValidationError as error:
        raise ToolError(f"{name}: {format_validation_error(error)[:400]}") from None


def _check_argument_limits(tool_name: str, arguments: Mapping[str, Any]) -> None:
    """Reject values that validation or a tool could not process, without recursion.

    Raise UnicodeEncodeError for a lone surrogate, and ToolError for any other violation.
    """
    values: list[object] = [*arguments.keys(), *arguments.values()]
    byte_count = 0
    for _ in range(_MAX_ARGUMENT_DEPTH):
        nested_values: list[object] = []
        for value in values:
            if isinstance(value, str | bytes):
                byte_count += len(value.encode() if isinstance(value, str) else value)
            elif isinstance(value, int | float) and not abs(value) < _MAX_NUMBER:
                raise ToolError(f"{tool_name}: a number must be finite and below {_MAX_NUMBER:g}")
            elif isinstance(value, Mapping):
                nested_values += [*value.keys(), *value.values()]
            elif isinstance(value, list | tuple):
                nested_values += value
            if byte_count > MAX_ACTION_LENGTH:
                raise ToolError(f"the action is longer than {MAX_ACTION_LENGTH} characters")
            if max(len(values), len(nested_values)) > _MAX_VALUE_COUNT:
                raise ToolError(f"{tool_name}: the arguments hold over {_MAX_VALUE_COUNT} values")
        values = nested_values
    if values:
        raise ToolError(
            f"{tool_name}: an argument is nested over {_MAX_ARGUMENT_DEPTH} levels deep"
        )
