"""Behavior that all commands share: help text, option parsing and Ctrl-C."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import typer.main
from typer.testing import CliRunner

from pd_gym.cli import cli
from pd_gym.cli.options import parse_depth_range
from tests.rollout.blocking_policy import filter_running_processes, get_process_tree, wait_until
from tests.rollout.lamps import APPS_DIRECTORY


def walk_commands(command, *names):
    yield names, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, *names, name)


def test_commands_and_options_have_complete_help():
    for names, command in walk_commands(typer.main.get_command(cli)):
        result = CliRunner().invoke(cli, [*names, "-h"])
        assert result.exit_code == 0 and command.help, names
        assert [option.name for option in command.params if not option.help] == [], names
        assert "...\n" not in result.output.partition("Commands:")[2], "a summary is truncated"


def test_version_option_prints_the_version():
    assert CliRunner().invoke(cli, ["--version"]).output.startswith("pd-gym 0.")


def test_depth_option_accepts_numbers_and_ranges():
    assert [parse_depth_range(text) for text in ("3", "1-8", " 1..8 ")] == [(3, 3), (1, 8), (1, 8)]


def has_renderer(process):
    try:
        return any(
            "--type=renderer" in " ".join(child.cmdline())
            for child in get_process_tree(process.pid)
        )
    except psutil.Error:
        return False


@pytest.mark.integration
@pytest.mark.parametrize(
    "command",
    ["grade lamps.blue --gold", "play lamps.red", "mine lamps --explorer crawler", "audit lamps"],
)
def test_sigint_exits_quietly_and_cleans_up(command, tmp_path):
    """`eval`, `serve` and `openenv` are covered by their own tests."""
    (temp_directory := tmp_path / "temp").mkdir()
    apps_directory = shutil.copytree(APPS_DIRECTORY, tmp_path / "apps")
    with subprocess.Popen(
        [sys.executable, "-m", "pd_gym.cli", *command.split()],
        env={**os.environ, "PD_GYM_PATH": str(apps_directory), "TMPDIR": str(temp_directory)},
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        process.stdin.write(b'{"name": "browser", "arguments": {"target": "both"}}\n')
        process.stdin.flush()
        wait_until(lambda: process.poll() is not None or has_renderer(process))
        child_processes = get_process_tree(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        stderr = process.stderr.read().decode()
    assert process.returncode == 130 and len(stderr.strip().splitlines()) <= 1, stderr
    wait_until(lambda: not filter_running_processes(child_processes))
    assert list(temp_directory.iterdir()) == []
