"""Sandbox startup and cleanup."""

import asyncio
import gc
import os

import psutil
import pytest

from pd_gym.errors import CrashError, UserError
from pd_gym.sandbox import box, bubblewrap, cgroup
from tests.engine_support import run_coroutine

from .support import (
    find_supervisor_process,
    is_process_running,
    open_sandbox,
    run_bash,
    spawn_python_process,
    wait_until,
)

pytestmark = pytest.mark.integration


def find_cgroups(pid):
    return [
        path
        for parent in cgroup.get_parents().values()
        for path in parent.glob(f"pd_gym-*-{pid}-*")
    ]


def test_killed_supervisor_raises_crash_error(backend_name, request):
    with open_sandbox(backend_name) as sandbox:

        async def kill_during_command():
            stream = sandbox.spawn_command(["sleep", "600"], {})
            await sandbox.check_health()
            supervisor.kill()
            await sandbox.wait_for_response(stream)

        supervisor = find_supervisor_process(backend_name, os.getpid(), request)
        with pytest.raises(CrashError):
            run_coroutine(kill_during_command())
        with pytest.raises(CrashError):
            run_bash(sandbox, "true")


def test_close_releases_all_resources(backend_name, request):
    def get_resource_usage():
        gc.collect()
        return psutil.Process().num_fds(), find_cgroups(os.getpid())

    with open_sandbox(backend_name) as sandbox:
        run_bash(sandbox, "sleep 600 &")
        supervisor = find_supervisor_process(backend_name, os.getpid(), request)
        sandbox_processes = [supervisor, *supervisor.children()]
    assert len(sandbox_processes) == 2 and not any(map(is_process_running, sandbox_processes))
    fd_count, cgroups = get_resource_usage()
    with open_sandbox(backend_name) as sandbox:
        run_bash(sandbox, "true")
    # A browser that an earlier test started has a watchdog, which opens files briefly.
    wait_until(lambda: get_resource_usage()[0] <= fd_count)
    assert get_resource_usage()[1] == cgroups


def test_sigkill_of_owner_stops_sandbox(backend_name, request):
    """Check that it stops even while a forked child of the owner is running."""
    code = f"""
with open_sandbox({backend_name!r}) as sandbox:
    run_bash(sandbox, "sleep 600 &")
    if os.fork():
        print("ready")
    sys.stdin.read()
    os._exit(0)
"""
    with spawn_python_process(code) as owner:
        assert owner.stdout.readline() == "ready\n"
        supervisor = find_supervisor_process(backend_name, owner.pid, request)
        sandbox_processes = [supervisor, *supervisor.children()]
        assert len(sandbox_processes) == 2 and (backend_name == "docker" or find_cgroups(owner.pid))
        owner.kill()
        owner.wait()
        wait_until(lambda: not any(map(is_process_running, sandbox_processes)))
    if backend_name == "docker":
        api = request.getfixturevalue("docker_client").api
        label_suffix = f"-{owner.pid}"
        wait_until(
            lambda: (
                not any(
                    container["Labels"]["pd_gym"].endswith(label_suffix)
                    for container in api.containers(all=True)
                )
            )
        )
    else:
        with spawn_python_process("with open_sandbox('bubblewrap'): pass"):
            pass
        assert not find_cgroups(owner.pid)


def test_forked_child_starts_separate_sandbox(backend_name):
    code = f"""
with open_sandbox({backend_name!r}) as sandbox:
    if os.fork() == 0:
        with open_sandbox({backend_name!r}) as child_sandbox:
            print(run_bash(child_sandbox, "echo child").output, end="")
        os._exit(0)
    os.wait()
    print(run_bash(sandbox, "echo parent").output, end="")
"""
    with spawn_python_process(code) as owner:
        assert owner.stdout.read() == "child\nparent\n"


def test_exit_without_close_removes_cgroup():
    code = """
run_coroutine(Sandbox.start("bubblewrap", create_test_runtime()))
print("ready")
sys.stdin.read()
"""
    with spawn_python_process(code) as owner:
        assert owner.stdout.readline() == "ready\n"
        assert find_cgroups(owner.pid)
    assert not find_cgroups(owner.pid)


def test_first_start_failure_suggests_doctor(monkeypatch):
    failing_command = ["sh", "-c", "echo 'bwrap: no\nnamespace' >&2"]
    monkeypatch.setattr(bubblewrap, "_build_command", lambda _: failing_command)
    monkeypatch.setattr(bubblewrap.BubblewrapBackend, "prepare", lambda *_: asyncio.sleep(0))
    monkeypatch.setattr(box, "_started_backends", set())
    message = r"^[^\n]*bwrap: no namespace; run pd-gym doctor$"
    with pytest.raises(UserError, match=message), open_sandbox("bubblewrap"):
        pass
    box._started_backends.add("bubblewrap")
    with pytest.raises(CrashError), open_sandbox("bubblewrap"):
        pass
