"""`--sandbox` applies to every sandbox that `mine`, `craft` and `app show` start."""

import uuid

import pytest
from typer.testing import CliRunner

from pd_gym.cli import cli
from pd_gym.sandbox.backend import BACKENDS, DEFAULT_BACKEND
from pd_gym.sandbox.box import Sandbox
from pd_gym.spec import catalog

from .support import create_app

pytestmark = pytest.mark.integration

APP_FILES = {
    "index.html": """
        <button>Ring</button>
        <p></p>
        <script>
          function ring() {
            const note = document.querySelector("p");
            note.textContent = "The bell has rung";
            note.title = "Bell";
          }
          document.querySelector("button").addEventListener("click", ring);
        </script>
        """
}
SCRIPT = """
[[trace]]
name = "ring"
purpose = "Call for service."
steps = [{ action = "click", on = { role = "button", name = "Ring" } }]
"""


@pytest.fixture
def started_backends(monkeypatch):
    """The backend name of each sandbox start. `custom` is a second name for the default backend."""
    monkeypatch.setitem(BACKENDS, "custom", BACKENDS[DEFAULT_BACKEND])
    backend_names, start_sandbox = [], Sandbox.start

    async def record_start(backend_name, *arguments, **keywords):
        backend_names.append(backend_name)
        return await start_sandbox(backend_name, *arguments, **keywords)

    monkeypatch.setattr(Sandbox, "start", record_start)
    yield backend_names
    catalog.clear_cache()


def test_commands_start_only_the_selected_backend(home, started_backends):
    directory = create_app(home, APP_FILES, extra_toml='seed = "touch /state/data"').directory
    (directory / "script.toml").write_text(SCRIPT)
    expected_outputs = {
        "mine sample": "1 traces run 100% of 1 functions",
        "craft sample": "1 have a mask",
        "app show sample --after ring": "The bell has rung",
    }
    for command, expected_output in expected_outputs.items():
        # Unique source misses the cache, so installation seeds and compiles in two sandboxes.
        (directory / "source" / "unique.py").write_text(f"# {uuid.uuid4()}\n")
        catalog.clear_cache()
        started_backends.clear()
        result = CliRunner().invoke(cli, [*command.split(), "--sandbox", "custom"])
        assert result.exit_code == 0 and expected_output in result.output, result.output
        assert set(started_backends) == {"custom"} and len(started_backends) > 2, command
