"""The error observations of the file tools."""

import pytest

pytestmark = pytest.mark.integration


def test_nearest_path_is_suggested_only_for_missing_file(start_agent):
    agent = start_agent()
    assert agent("view", path="note.py").endswith(
        "note.py: No such file or directory; the nearest is 'notes.py'"
    )
    agent.run_bash("ln -s /app/notes.py '/tmp/No such link'")
    assert agent("view", path="/tmp/No such link").endswith("give the path that it leads to")
