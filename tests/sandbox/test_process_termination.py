"""The processes that are killed when a command times out."""

import pytest

from .support import open_sandbox, run_bash

pytestmark = pytest.mark.integration


def test_timeout_kills_child_in_separate_session(backend_name):
    with open_sandbox(backend_name) as sandbox:
        run_bash(sandbox, "setsid sleep 700 &")
        wait_command = "until [ -e /tmp/up ]; do sleep 0.01; done"
        worker_command = "setsid bash -c 'touch /tmp/up; sleep 600; true'"
        result = run_bash(sandbox, f"{worker_command} & {wait_command}; echo up; wait", timeout=2)
        assert result.output.startswith("up")
        command_lines = run_bash(sandbox, "cat /proc/[0-9]*/cmdline | tr '\\0' ' '").output
        assert "sleep 700" in command_lines and "sleep 600" not in command_lines
