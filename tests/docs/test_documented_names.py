"""The manual's examples parse, and the commands, options and keys that it names exist."""

import ast
import json
import re
import subprocess
import tomllib

import pytest
import typer.main
from pydantic import ValidationError

from pd_gym.cli import cli
from pd_gym.spec import app, curriculum, task, trace, verdict

from .markdown_examples import PAGE_PATHS, REPOSITORY_ROOT, read_code_blocks, read_examples

pytestmark = pytest.mark.parametrize("page", PAGE_PATHS)

REQUIRED_FIELDS_BY_MODEL = {
    app.AppManifest: {"about": "", "service": [{"command": "serve", "port": 8000}]},
    curriculum.Curriculum: {},
    task.Suite: {},
    trace.RouteScript: {},
    verdict.Reward: {},
}
"""For each model of a user-written file, the required fields that a fragment may omit."""


def test_example_directives_are_valid(page):
    for directive, language, code in read_examples(page):
        if directive.startswith("run by "):
            test_source = (REPOSITORY_ROOT / directive.removeprefix("run by ")).read_text()
            assert page in test_source, directive
        else:
            assert not directive or re.fullmatch(r"not run: .{10,}", directive)
        assert language in ("sh", "python", "toml", "json", "text", "")
        assert language == "sh" or not re.match(r"(pd-gym|python|make) ", code), (
            "label the block as sh"
        )


def test_examples_parse(page):
    for code in read_code_blocks(page, "python"):
        ast.parse(code)
    for code in read_code_blocks(page, "json"):
        json.loads(code)
    shell_script = "".join(read_code_blocks(page, "sh"))
    subprocess.run(["sh", "-n"], input=shell_script.encode(), check=True)


def test_commands_and_their_options_exist(page):
    text = PAGE_PATHS[page].read_text().replace("\\\n", "")
    for line in re.findall(r"(?:^|[`(])pd-gym ([^`|)#\n]+)", text, re.M):
        command, arguments = typer.main.get_command(cli), line.split()
        while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
            command = command.commands[arguments.pop(0)]
        known_options = {
            name for option in command.params for name in (*option.opts, *option.secondary_opts)
        }
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= {*known_options, "--help"}, line


def test_toml_examples_match_a_stored_model(page):
    for code in read_code_blocks(page, "toml"):
        errors = []
        for model, required_fields in REQUIRED_FIELDS_BY_MODEL.items():
            try:
                model.model_validate(required_fields | tomllib.loads(code))
            except ValidationError as error:
                errors.append(error)
        assert len(errors) < len(REQUIRED_FIELDS_BY_MODEL), errors
