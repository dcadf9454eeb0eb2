import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.errors import UserError
from pd_gym.masking.patch import apply_patch, create_diff
from pd_gym.runtime.install.source import read_tree, write_tree

PATHS = st.sampled_from(
    ["app.py", "a/b.js", "b/b.js", "two words.txt", "naïve.md", 'say "hi"', "back\\slash", "t\tb"]
)
FRAGMENTS = st.sampled_from(
    [
        b"\n", b"\n", b"\r\n", b"\r", b"one\n", b"two\n", b"three", b" ", b"\x0c", b"\xff", b"\0",
        b"\xef\xbb\xbf", "é\u2028".encode(), b"-- a/x\n", b"++ b/x\n", b"@@ -1 +1 @@\n",
        b"\\ No newline at end of file\n", b"diff --git a/x b/x\n",
    ]
)  # fmt: skip
TREES = st.dictionaries(PATHS, st.lists(FRAGMENTS, max_size=20).map(b"".join), max_size=4)
BEFORE = {"app.py": b"".join(b"line %d\n" % number for number in range(30))}
AFTER = {"app.py": BEFORE["app.py"].replace(b"line 4\n", b"").replace(b"line 22", b"new")}
PATCH = create_diff(BEFORE, AFTER)


@settings(max_examples=400)
@given(TREES, TREES)
def test_diff_and_apply_round_trip(before, after):
    assert apply_patch(before, create_diff(before, after)) == after


def test_path_containing_header_separator_round_trips():
    tree = {"a b/c": b"one\n", "d b/e": b""}
    assert apply_patch({}, create_diff({}, tree)) == tree


@settings(max_examples=60)
@given(TREES, TREES)
@pytest.mark.integration
def test_diffs_are_compatible_with_git(before, after):
    with tempfile.TemporaryDirectory() as directory:

        def run_git(*arguments, stdin=b""):
            env = {"GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
            command = ["git", "-C", directory, *arguments]
            result = subprocess.run(command, input=stdin, env=env, capture_output=True)
            assert result.returncode == 0, result.stderr
            return result.stdout.decode(errors="surrogateescape")

        write_tree(before, Path(directory))
        run_git("init", "--template=")
        run_git("add", "-A")
        base_tree = run_git("write-tree").strip()
        run_git(
            "apply",
            "--allow-empty",
            stdin=create_diff(before, after).encode(errors="surrogateescape"),
        )
        assert read_tree(Path(directory)) == after
        run_git("add", "-A")
        assert apply_patch(before, run_git("diff", "--cached", "--text", base_tree)) == after


def test_offset_hunks_apply():
    moved = {"app.py": b"# added\n" * 5 + BEFORE["app.py"]}
    assert apply_patch(moved, PATCH) == {"app.py": b"# added\n" * 5 + AFTER["app.py"]}


def test_crlf_patch_applies():
    assert apply_patch(BEFORE, PATCH.replace("\n", "\r\n")) == AFTER


def test_diff_with_timestamps_applies():
    patch = "--- app.py\t2030-01-01 00:00\n+++ app.py\t2030-01-02 00:00\n@@ -1 +1 @@\n-x\n+y\n"
    assert apply_patch({"app.py": b"x\n"}, patch) == {"app.py": b"y\n"}


@pytest.mark.parametrize(
    ("patch", "expected_error"),
    [
        ("hello\n", "not a unified diff"),
        (PATCH[:-30], "not a unified diff"),
        (PATCH.replace("line 3", "line 33"), "does not apply to app.py at line 2"),
        (PATCH.replace("app.py", "ap.py"), "the nearest is 'app.py'"),
        (create_diff({}, {"../up.py": b"x\n"}), "outside the workspace"),
        (create_diff({}, {"app.py": b"x\n"}), "app.py, which already exists"),
        ("diff --git a/p b/p\nBinary files a/p and b/p differ\n", "binary file p"),
        ('--- "a/\\x"\n+++ "b/\\x"\n@@ -0,0 +1 @@\n+x\n', "not a unified diff"),
    ],
    ids=["prose", "truncated", "context", "path", "outside", "exists", "binary", "bad escape"],
)
def test_invalid_patch_raises_one_line_error(patch, expected_error):
    with pytest.raises(UserError, match=expected_error) as error_info:
        apply_patch(BEFORE, patch)
    assert "\n" not in str(error_info.value)


def test_file_that_grew_by_much_round_trips_as_one_hunk():
    before = {"a.txt": b"first\nlast"}
    after = {"a.txt": b"first\n" + b"row\n" * 3000 + b"last"}
    diff = create_diff(before, after)
    assert "@@ -1,2 +1,3002 @@\n-first\n" in diff
    assert apply_patch(before, diff) == after
