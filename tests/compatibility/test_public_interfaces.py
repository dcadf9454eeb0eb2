"""The names, keywords, options and examples that release 0.1.0 documented still exist."""

import dataclasses
import inspect
import pkgutil
import re
import runpy
import subprocess
import sys

import gymnasium
import pytest
import typer.main

import pd_gym
from pd_gym.cli import cli
from pd_gym.sandbox.backend import BACKENDS
from tests.docs.markdown_examples import PAGE_PATHS, REPOSITORY_ROOT, read_examples

from .release_fixtures import RELEASED_INTERFACES

MOVED_PATHS = {"tests/guards": "tests/security"}
"""Test directories that an example names. They are not part of the installed package."""


def get_parameter_names(definition):
    if hasattr(definition, "model_fields"):
        return list(definition.model_fields)
    return [name for name in inspect.signature(definition).parameters if name != "self"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *RELEASED_INTERFACES["parameters"].items(),
        *(
            pytest.param(*item, marks=pytest.mark.integration)
            for item in RELEASED_INTERFACES["pytorch_parameters"].items()
        ),
    ],
)
def test_public_name_imports_with_its_parameters(name, expected):
    definition = pkgutil.resolve_name(name)
    actual = get_parameter_names(definition) if expected else []
    if hasattr(definition, "model_fields"):  # A model takes only keywords, so order is free.
        assert set(expected) <= set(actual)
    else:
        assert actual[: len(expected)] == expected


def test_public_attributes_exist():
    task = pd_gym.list_tasks(["kanban"])[0]
    assert task.id.startswith("kanban.") and task.statement
    assert {"text", "screenshots"} <= {item.name for item in dataclasses.fields(pd_gym.Observation)}
    assert {"bubblewrap", "docker"} <= set(BACKENDS)
    stop_reasons = pkgutil.resolve_name("pd_gym.episode.settings:StopReason")
    actual_reasons = {reason.name: reason.value for reason in stop_reasons}
    assert RELEASED_INTERFACES["stop_reasons"].items() <= actual_reasons.items()


@pytest.mark.parametrize(("name", "expected"), RELEASED_INTERFACES["constants"].items())
def test_timeout_constant_is_unchanged(name, expected):
    assert pkgutil.resolve_name(name) == expected


@pytest.mark.parametrize("kind", ["Repair", "Rebuild", "Program"])
def test_gymnasium_id_accepts_its_keywords(kind):
    env_class = pkgutil.resolve_name(gymnasium.spec(f"pd_gym/{kind}-v0").entry_point)
    actual = {*get_parameter_names(env_class), *get_parameter_names(pd_gym.Settings)}
    assert set(RELEASED_INTERFACES["gym_keywords"]) <= actual


@pytest.mark.parametrize(("command_line", "expected"), RELEASED_INTERFACES["commands"].items())
def test_command_has_its_options(command_line, expected):
    command = typer.main.get_command(cli)
    for name in command_line.split()[1:]:
        command = command.commands[name]
    actual = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    assert set(expected) <= actual


@pytest.mark.integration
@pytest.mark.parametrize("script", ["scripts/bench.py", "scripts/soak.py"])
def test_benchmark_script_has_its_options(script):
    help_text = subprocess.check_output([sys.executable, REPOSITORY_ROOT / script, "--help"])
    actual = set(re.findall(r"--[a-z-]+", help_text.decode()))
    assert set(RELEASED_INTERFACES["scripts"][script]) <= actual


@pytest.mark.integration
@pytest.mark.parametrize("script", ["scripts/train_sft.py", "scripts/train_grpo.py"])
def test_training_script_has_its_options(script):
    """The parameters of `main` are the script's options, and the keys of training.json."""
    main = runpy.run_path(str(REPOSITORY_ROOT / script))["main"]
    assert set(RELEASED_INTERFACES["scripts"][script]) <= set(get_parameter_names(main))


@pytest.mark.parametrize("released_page", RELEASED_INTERFACES["examples"])
def test_released_examples_remain_in_the_manual(released_page):
    """tests/docs runs the manual's examples, so those of the release must stay verbatim."""
    examples = [example for page in PAGE_PATHS for example in read_examples(page)]
    for released_example in RELEASED_INTERFACES["examples"][released_page]:
        code = released_example["code"]
        for old_path, new_path in MOVED_PATHS.items():
            code = code.replace(old_path, new_path)
        directives = [example.directive for example in examples if example.code == code]
        assert directives, code
        if released_example["is_run"]:
            assert not all(directive.startswith("not run") for directive in directives), code
