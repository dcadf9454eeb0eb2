"""File transfer to and from a sandbox."""

import errno

import pytest

from pd_gym.errors import SandboxRequestError, ToolError
from tests.engine_support import run_coroutine

from .support import LIMITS, MB, run_bash

pytestmark = pytest.mark.integration

CREATE_SPECIAL_FILES = (
    "echo original > /tmp/target; ln -s /tmp/target link; ln -s /tmp directory; mkfifo fifo"
)


def test_binary_content_round_trips(sandbox):
    content = bytes(range(256)) * (2 * MB // 256)
    run_coroutine(sandbox.write("new/directory/file", content))
    assert run_coroutine(sandbox.read("new/directory/file", len(content))) == content
    with pytest.raises(ToolError, match="Larger than"):
        run_coroutine(sandbox.read("new/directory/file", len(content) - 1))


def test_scan_reports_changes(sandbox):
    run_coroutine(sandbox.put_files("/app", {"same": b"1", "edited": b"2", "removed": b"3"}))
    run_bash(sandbox, "echo two > edited; rm removed; mkdir new skip; touch new/file skip/file")
    changes = run_coroutine(sandbox.scan_changes("/app", ["skip"]))
    assert changes == {"edited": b"two\n", "removed": None, "new/": b"", "new/file": b""}


def test_scan_omits_symlinks_and_fifos(sandbox):
    run_bash(sandbox, f"{CREATE_SPECIAL_FILES}; touch regular")
    assert run_coroutine(sandbox.scan_changes("/app")) == {"regular": b""}


def test_file_replaced_by_symlink_is_reported_as_removed(sandbox):
    run_coroutine(sandbox.put_files("/app", {"directory/file": b"1", "file": b"2"}))
    run_bash(sandbox, "mv directory file /tmp; ln -s /tmp/directory /tmp/file .")
    assert run_coroutine(sandbox.scan_changes("/app")) == {"directory/file": None, "file": None}


@pytest.mark.parametrize("path", ["link", "directory/target", "fifo", "/dev/zero", "/proc/1/maps"])
def test_read_and_write_accept_only_regular_files(sandbox, path):
    run_bash(sandbox, CREATE_SPECIAL_FILES)
    with pytest.raises(ToolError):
        run_coroutine(sandbox.read(path, MB))
    with pytest.raises(ToolError):
        run_coroutine(sandbox.write(path, b"changed"))
    assert run_coroutine(sandbox.read("/tmp/target", MB)) == b"original\n"


@pytest.mark.parametrize(
    ("path", "expected_errno"),
    [("absent", errno.ENOENT), ("file/child", errno.ENOTDIR), ("fifo", 0)],
)
def test_failed_read_has_errno(sandbox, path, expected_errno):
    run_bash(sandbox, "touch file; mkfifo fifo")
    with pytest.raises(SandboxRequestError) as error_info:
        run_coroutine(sandbox.read(path, MB))
    assert error_info.value.errno == expected_errno


def test_symlink_error_names_link(sandbox):
    run_bash(sandbox, CREATE_SPECIAL_FILES)
    with pytest.raises(ToolError, match="directory is a symbolic link"):
        run_coroutine(sandbox.write("directory/new/file", b""))


def test_write_to_full_disk_preserves_content(sandbox):
    run_coroutine(sandbox.write("file", b"before"))
    with pytest.raises(ToolError, match="No space"):
        run_coroutine(sandbox.write("file", bytes(2 * LIMITS.disk)))
    assert run_coroutine(sandbox.read("file", MB)) == b"before"
