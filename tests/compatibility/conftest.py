import shutil

import pytest

from .release_fixtures import FIXTURE_DIRECTORY


@pytest.fixture
def release_directory(tmp_path, monkeypatch):
    """A copy of fixtures/ as the working directory, with its apps on PD_GYM_PATH."""
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "release")
    monkeypatch.chdir(directory)
    monkeypatch.setenv("PD_GYM_PATH", str(directory / "apps"))
    return directory
