import pytest

from tests.policies.model_server import model

__all__ = ["model"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty app directory that is on PD_GYM_PATH."""
    directory = tmp_path / "apps"
    directory.mkdir()
    monkeypatch.setenv("PD_GYM_PATH", str(directory))
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return directory
