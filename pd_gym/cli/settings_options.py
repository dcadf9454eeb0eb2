"""Command-line options that are derived from the fields of `Settings`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from pd_gym.episode.settings import Settings
from pd_gym.spec.serialization import build_model

Command = Callable[..., None]


def add_settings_options(*field_names: str) -> Callable[[Command], Command]:
    """Replace a command's `settings` parameter with an option for each field, by default all."""
    names = field_names or tuple(Settings.model_fields)

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            settings = build_model(Settings, {name: arguments.pop(name) for name in names})
            command(**arguments, settings=settings)

        parameters = [
            parameter
            for original in inspect.signature(command).parameters.values()
            for parameter in (
                map(_build_parameter, names)
                if original.name == "settings"
                else [original.replace(kind=inspect.Parameter.KEYWORD_ONLY)]
            )
        ]
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {item.name: item.annotation for item in parameters}
        return run_command

    return decorate_command


def _build_parameter(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    flag = name.replace("_", "-")
    declaration = f"--{flag}/--no-{flag}" if field.default is True else f"--{flag}"
    value_type: Any = str if isinstance(field.default, str) else field.annotation
    minimum = next((rule.ge for rule in field.metadata if hasattr(rule, "ge")), None)
    option = typer.Option(declaration, help=field.description, min=minimum)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[value_type, option],
    )
