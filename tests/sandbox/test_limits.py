"""A command that exceeds a resource limit is stopped, and the sandbox stays usable."""

import asyncio

import pytest

from pd_gym.sandbox import cgroup
from tests.engine_support import run_coroutine

from .support import LIMITS, MB, open_sandbox, run_bash, run_python, wait_until

pytestmark = pytest.mark.integration

OOM_MESSAGE = "a process was killed: memory is limited to 96 MB"
ALLOCATE_MEMORY = f"import time; buffer = b'x' * {2 * LIMITS.memory}; time.sleep(600)"


@pytest.fixture
def sandbox_without_cgroup(monkeypatch):
    monkeypatch.setattr(cgroup, "get_parents", dict)
    with open_sandbox("bubblewrap") as sandbox:
        yield sandbox


@pytest.mark.parametrize(("path", "size"), LIMITS.mounts.items())
def test_mount_size_is_limited(sandbox, path, size):
    assert "No space left" in run_bash(sandbox, f"head -c {2 * size} /dev/zero > {path}/big").output
    assert len(run_coroutine(sandbox.read(f"{path}/big", 2 * size))) == size


def test_process_count_is_limited(sandbox):
    code = f"""
import os, time
process_count = 0
for _ in range({2 * LIMITS.processes}):
    try:
        os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
        process_count += 1
    except BlockingIOError:
        pass
print(process_count)
"""
    assert LIMITS.processes // 2 < int(run_python(sandbox, code).output) < LIMITS.processes
    run_coroutine(sandbox.kill_processes())
    assert run_bash(sandbox, "echo alive | cat").output == "alive\n"


def test_memory_is_limited(sandbox):
    assert run_python(sandbox, ALLOCATE_MEMORY) == (-9, "", False, OOM_MESSAGE)
    assert run_bash(sandbox, "echo alive") == (0, "alive\n", False, "")


def test_memory_is_limited_without_cgroup(sandbox_without_cgroup):
    assert run_python(sandbox_without_cgroup, ALLOCATE_MEMORY) == (-9, "", False, OOM_MESSAGE)


def test_kernel_oom_kill_spares_supervisor(sandbox):
    """Fill a memfd, whose pages are in no resident set, so that only the cgroup counts them."""
    command = f"exec head -c {2 * LIMITS.ceiling} /dev/zero >> /proc/self/fd/0"
    assert run_bash(sandbox, command) == (-9, "", False, OOM_MESSAGE)
    assert run_bash(sandbox, "echo alive").output == "alive\n"


def test_server_oom_kill_is_reported(sandbox):
    async def run_server():
        chunks = []
        await sandbox.wait_for_response(
            sandbox.spawn_command(["python3", "-c", ALLOCATE_MEMORY], {}, chunks.append)
        )
        return b"".join(chunks).decode()

    assert OOM_MESSAGE in run_coroutine(run_server())
    assert run_bash(sandbox, "true").oom_message == OOM_MESSAGE


def test_excess_runnable_threads_get_proportional_priority(sandbox_without_cgroup):
    sandbox = sandbox_without_cgroup
    run_bash(sandbox, "sleep 600 & for _ in {1..12}; do while :; do :; done & done")

    def get_nice_values(name):
        rows = [
            row.split() for row in run_bash(sandbox, "cat /proc/[0-9]*/stat").output.splitlines()
        ]
        return [int(row[18]) for row in rows if row[1] == f"({name})"]

    wait_until(lambda: sum(nice >= 2 for nice in get_nice_values("bash")) >= 12)
    assert max(get_nice_values("bash")) <= 4  # The commands that poll are runnable too.
    assert get_nice_values("sleep") == get_nice_values("python3") == [0]


def test_connection_waits_while_listen_backlog_is_full(sandbox):
    server = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 8000), backlog=0)
queued = socket.create_connection(("127.0.0.1", 8000))
if not os.fork():
    while not os.path.exists("/tmp/accept"):
        time.sleep(0.01)
    server.accept()
    server.accept()[0].sendall(b"accepted")
"""
    assert run_python(sandbox, server).exit_status == 0

    async def connect_to_busy_server():
        chunks = []
        stream = sandbox.open_connection(8000, chunks.append)
        await asyncio.sleep(2.5)
        await sandbox.write("/tmp/accept", b"")
        await sandbox.wait_for_response(stream)
        return b"".join(chunks)

    assert run_coroutine(connect_to_busy_server()) == b"accepted"


def test_timeout_kills_command(sandbox):
    result = run_bash(sandbox, "trap '' TERM; sleep 600 & while :; do :; done", timeout=0.5)
    assert (result.exit_status, result.timed_out) == (-9, True)
    assert run_bash(sandbox, "grep -lx sleep /proc/[0-9]*/comm").exit_status == 1


def test_large_output_is_truncated(sandbox):
    result = run_bash(sandbox, f"echo first; head -c {1024 * MB} /dev/zero; echo last")
    assert result.exit_status == 0
    assert result.output.startswith("first\n") and result.output.endswith("last\n")
    assert f"[{1024 * MB + 11 - 16000} bytes left out]" in result.output
    assert len(result.output) < 17000
