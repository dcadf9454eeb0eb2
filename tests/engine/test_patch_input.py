"""The size limit on a patch that is graded without an episode."""

import subprocess
import sys
import tracemalloc

import pytest

from pd_gym.episode.patch_input import apply_patch_within_limit, read_patch_file
from pd_gym.errors import UserError
from pd_gym.masking import patch
from pd_gym.runtime.instance import MAX_EDIT_BYTES


@pytest.fixture
def huge_patch_path(tmp_path):
    with (tmp_path / "huge.patch").open("wb") as file:
        file.truncate(64 << 30)
    return tmp_path / "huge.patch"


def build_new_file_patch(line, line_count):
    return f"--- /dev/null\n+++ b/large\n@@ -0,0 +1,{line_count} @@\n" + f"+{line}\n" * line_count


def test_huge_file_is_rejected_after_a_bounded_read(huge_patch_path):
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="exceed 32 MB"):
            read_patch_file(huge_patch_path, {})
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_EDIT_BYTES
    finally:
        tracemalloc.stop()


def test_patch_over_the_limit_is_rejected_without_parsing(monkeypatch):
    monkeypatch.delattr(patch, "apply_patch")
    with pytest.raises(UserError, match="exceed 32 MB"):
        apply_patch_within_limit({}, build_new_file_patch("abc", MAX_EDIT_BYTES // 4 + 1))


def test_patch_at_the_limit_is_applied():
    files = apply_patch_within_limit({}, build_new_file_patch("x" * (2**20 - 1), 32))
    assert len(files["large"]) == MAX_EDIT_BYTES


@pytest.mark.integration
def test_grade_command_rejects_huge_patch_with_status_2(pantry, huge_patch_path):
    arguments = ["grade", "pantry.tick", "--patch", huge_patch_path]
    process = subprocess.run(
        [sys.executable, "-m", "pd_gym.cli", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 2 and "exceed 32 MB" in process.stderr
