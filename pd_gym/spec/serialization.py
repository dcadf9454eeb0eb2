"""Reads and writes stored data. Errors name the file, the field and the fix."""

import json
import os
import reprlib
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pd_gym.errors import UserError, build_unknown_name_error

FORMAT_VERSION = 1

FileTree = dict[str, bytes]
"""Files by relative POSIX path."""


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            field_names = cls.model_fields
            for key in data:
                if key not in field_names:
                    raise build_unknown_name_error("key", str(key)[:80], field_names)
        return data


class VersionedModel(FrozenModel):
    format: Literal[1] = 1
    """The version of the file's layout."""


ModelT = TypeVar("ModelT", bound=BaseModel)


def format_validation_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    location = ".".join(str(part) for part in first_error["loc"])
    message = first_error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    if first_error["type"] in ("literal_error", "string_pattern_mismatch"):
        message += f", not {reprlib.repr(first_error['input'])}"
    return f"{location}: {message}" if location else message


def build_model(model: type[ModelT], values: dict[str, Any]) -> ModelT:
    """Validate a caller's keyword `values` as `model`, or raise UserError."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(format_validation_error(error)) from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def load_model(model: type[ModelT], path: Path) -> ModelT:
    """Read a TOML or JSON file."""
    text = read_text(path)
    try:
        data = tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path}: format {version} needs a later release of pd_gym")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UserError(f"{path}: {format_validation_error(error)}") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` so that a crash leaves either the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    temp_path.write_bytes(content)
    temp_path.replace(path)


def save_model(value: VersionedModel, path: Path) -> None:
    """Write JSON with one line for each item of a top-level list, so that diffs can be read."""

    def format_value(item: Any) -> str:
        if isinstance(item, list) and item and isinstance(item[0], dict):
            return "[\n  " + ",\n  ".join(map(format_value, item)) + "\n ]"
        return json.dumps(item, ensure_ascii=False)

    data = {"format": value.format, **value.model_dump(mode="json", exclude_defaults=True)}
    fields = ",\n".join(f' "{key}": {format_value(item)}' for key, item in data.items())
    write_atomically(path, f"{{\n{fields}\n}}\n".encode())
