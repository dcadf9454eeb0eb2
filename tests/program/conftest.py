import shutil
import subprocess

import pytest

from pd_gym.cli import programs
from tests.policies.model_server import model
from tests.program.support import TEST_DIRECTORY

__all__ = ["model"]


@pytest.fixture(scope="session")
def programs_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("programs")
    for source, *options in (
        ("words.c", "-shared", "-fPIC", "-o", "libwords.so"),
        ("tally.c", "-L.", "-lwords", "-Wl,-rpath,$ORIGIN", "-o", "tally.bin"),
    ):
        subprocess.run(["gcc", TEST_DIRECTORY / "tally" / source, *options], cwd=root, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PD_GYM_PATH", str(root))
        programs.create_program_manifest("tally", file=root / "tally.bin")
    shutil.copy(TEST_DIRECTORY / "tally" / "cases.toml", root / "tally")
    return root


@pytest.fixture
def tally(programs_directory, monkeypatch):
    """A user-defined program with a private shared library."""
    monkeypatch.setenv("PD_GYM_PATH", str(programs_directory))
