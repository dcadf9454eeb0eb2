"""The isolation of sandboxed commands from the host and from other sandboxes."""

import socket

import pytest

from pd_gym import concurrency
from pd_gym.sandbox.backend import BASE_ENV
from tests.engine_support import run_coroutine

from .support import LIMITS, create_test_runtime, open_sandbox, run_bash, run_python

pytestmark = pytest.mark.integration


def test_host_loopback_is_unreachable(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        socket.create_connection(address).close()
        result = run_python(sandbox, f"import socket; socket.create_connection({address})")
    assert "ConnectionRefusedError" in result.output


def test_host_connects_to_sandbox_server(sandbox):
    run_bash(sandbox, "echo hello > page; python3 -m http.server 8000 --bind 127.0.0.1 &")

    async def fetch_page():
        chunks = []
        await sandbox.wait_for_response(
            sandbox.open_connection(
                8000, chunks.append, b"GET /page HTTP/1.0\r\n\r\n", wait_until_listening=True
            )
        )
        return b"".join(chunks)

    assert run_coroutine(fetch_page()).endswith(b"\r\n\r\nhello\n")


def test_host_files_are_not_visible(sandbox, tmp_path):
    (tmp_path / "secret").write_text("secret")
    paths = [
        tmp_path / "secret",
        __file__,
        concurrency.__file__,
        create_test_runtime().directory,
        "/runtime",
    ]
    code = f"import os; print(*filter(os.path.lexists, {list(map(str, paths))}))"
    assert run_python(sandbox, code).output == "/runtime\n"


def test_host_and_image_environment_is_not_inherited(backend_name, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "secret")
    with open_sandbox(backend_name) as sandbox:
        result = run_coroutine(
            sandbox.run_command(["cat", "/proc/self/environ"], {"GIVEN": "1"}, 60)
        )
    environment = dict(entry.split("=", 1) for entry in result.output.split("\0") if entry)
    assert environment == {**BASE_ENV, "GIVEN": "1"}


def test_runtime_is_mounted_read_only(sandbox):
    assert run_bash(sandbox, "cat /node_modules/left-pad.js").output == "pad\n"
    assert "Read-only file system" in run_bash(sandbox, "touch /runtime/new").output


def test_only_size_limited_mounts_are_writable(sandbox):
    code = """
import contextlib
for mount_point in {line.split()[1] for line in open("/proc/mounts")}:
    with contextlib.suppress(OSError), open(f"{mount_point}/new", "x"):
        print(mount_point)
"""
    assert set(run_python(sandbox, code).output.split()) == set(LIMITS.mounts)
    assert "Read-only file system" in run_bash(sandbox, "touch /new").output


def test_command_has_no_privileges(sandbox):
    status = dict(
        line.split(":\t", 1)
        for line in run_bash(sandbox, "cat /proc/self/status").output.splitlines()
    )
    assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert set(status["Uid"].split()) == {"1000"}
    assert run_python(sandbox, "import getpass; print(getpass.getuser())").output == "app\n"


def test_nested_user_namespace_is_denied(sandbox):
    result = run_bash(sandbox, "unshare --user bash -c 'echo nested'")
    assert result.exit_status and "unshare failed" in result.output


def test_supervisor_ignores_signals(sandbox):
    result = run_bash(
        sandbox, "for name in KILL STOP TERM INT HUP SEGV; do kill -$name 1; done; echo sent"
    )
    assert result.output == "sent\n"
    assert run_bash(sandbox, "echo alive").output == "alive\n"


@pytest.mark.parametrize("name", ["mem", "environ", "fd/0", "fd/1"])
def test_supervisor_proc_files_are_unreadable(sandbox, name):
    assert "Permission denied" in run_bash(sandbox, f": < /proc/1/{name}").output


def test_command_inherits_no_file_descriptor(sandbox):
    assert run_bash(sandbox, "ls /proc/$$/fd; true").output.split() == ["0", "1", "2"]


def test_sandboxes_share_no_files_or_processes(sandbox, backend_name):
    run_bash(sandbox, "touch /app/a /state/a /tmp/a /dev/shm/a; sleep 600 &")
    with open_sandbox(backend_name) as other_sandbox:
        assert run_bash(other_sandbox, "ls /app/a /state/a /tmp/a /dev/shm/a 2>&-").output == ""
        assert run_bash(other_sandbox, "grep -lx sleep /proc/[0-9]*/comm").exit_status == 1
    assert run_bash(sandbox, "grep -lx sleep /proc/[0-9]*/comm").exit_status == 0
