import sys

import pytest

from pd_gym.cli import main
from tests.rollout.lamps import lamps

__all__ = ["lamps"]


@pytest.fixture
def command(monkeypatch, capsys):
    """A function that runs `pd-gym` in this process and returns its output."""

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["pd-gym", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        assert exit_info.value.code == status, stdout + stderr
        assert stderr.count("\n") == bool(status), stderr
        return stderr or stdout

    return run_command
