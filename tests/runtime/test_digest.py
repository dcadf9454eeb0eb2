"""The source digest changes with what an app runs, and with nothing else."""

import pytest

from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.runtime.install.source import write_tree
from pd_gym.spec import catalog

MANIFEST = b"""about = "A page."
[[service]]
command = "python server.py"
port = 8000
"""
APP_FILES = {
    "app.toml": MANIFEST,
    "source/server.py": b"print(1)\n",
    "support/seed.py": b"print(2)\n",
}


@pytest.fixture
def compute_digest(tmp_path_factory, monkeypatch):
    """A function from changes of `APP_FILES` to the digest of that app, in a new directory."""

    def compute_changed_digest(changes):
        apps_directory = tmp_path_factory.mktemp("apps")
        files = {path: data for path, data in (APP_FILES | changes).items() if data is not None}
        write_tree(files, apps_directory / "page")
        monkeypatch.setenv("PD_GYM_PATH", str(apps_directory))
        return compute_source_digest(catalog.get_app("page"))

    return compute_changed_digest


@pytest.mark.parametrize(
    "changes",
    [
        {"source/server.py": b"print(3)\n"},
        {"source/empty.py": b""},
        {"source/server.py": None, "source/main.py": APP_FILES["source/server.py"]},
        {"support/seed.py": b"print(3)\n"},
        {"support/seed.py": None, "source/seed.py": APP_FILES["support/seed.py"]},
        {"requirements.txt": b"flask==3.0.0\n"},
        {"app.toml": MANIFEST.replace(b"8000", b"8001")},
        {"app.toml": b'build = "true"\n' + MANIFEST},
    ],
)
def test_digest_changes_with_source_and_manifest(compute_digest, changes):
    assert compute_digest(changes) != compute_digest({})


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"app.toml": b'# A comment.\nlicence = "MIT"\nstart = "/"\n' + MANIFEST},
        {"source/__pycache__/server.pyc": b"bytecode", "source/.git/HEAD": b"main"},
        {"script.toml": b"", "README.md": b"Notes."},
    ],
)
def test_digest_ignores_location_and_unused_files(compute_digest, changes):
    assert compute_digest(changes) == compute_digest({})
