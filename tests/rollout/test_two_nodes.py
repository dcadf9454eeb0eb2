import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from pd_gym.rollout.workers.cluster import create_isolation_variables
from tests.rollout.blocking_policy import (
    filter_running_processes,
    get_process_tree,
    kill_processes,
    wait_until,
)

CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster

checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
cluster = Cluster()
cluster.add_node(include_dashboard=False, _system_config=checks)
second = cluster.add_node()
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def nodes():
    """A head and a second node with one CPU each. Neither can find the test's app or policy."""
    temp_directory = tempfile.TemporaryDirectory(None, "ray-", "/tmp", ignore_cleanup_errors=True)
    with create_isolation_variables() as variables, temp_directory as directory:
        env = {**os.environ, **variables, "TMPDIR": directory, "PD_GYM_PATH": ""}
        pipe_options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, "-c", CLUSTER_SCRIPT], cwd=directory, env=env, **pipe_options
        ) as process:
            try:
                address, second_raylet = process.stdout.readline().split()
                yield address, variables, psutil.Process(int(second_raylet))
            finally:
                kill_processes(get_process_tree(process.pid))


@pytest.mark.integration
def test_run_survives_loss_of_worker_node_and_driver(nodes, blocking_run):
    address, variables, second_raylet = nodes
    options = ("--address", address, "--samples", "2", "--workers", "2", "--concurrency", "2")
    env = {**os.environ, **variables}
    driver = blocking_run.start_driver(*options, env=env)

    wait_until(lambda: len(blocking_run.get_blocked_episodes()) == 4)
    second_node_pids = {process.pid for process in get_process_tree(second_raylet.pid)}
    initial_worker_pids = set(blocking_run.get_blocked_episodes().values())
    (head_worker_pid,) = initial_worker_pids - second_node_pids
    head_worker_processes = get_process_tree(head_worker_pid)
    psutil.Process(head_worker_pid).kill()
    wait_until(lambda: len(blocking_run.get_blocked_episodes()) == 6)
    wait_until(lambda: not filter_running_processes(head_worker_processes))

    kill_processes(get_process_tree(second_raylet.pid))
    blocked_marker = next(
        marker
        for marker, pid in blocking_run.get_blocked_episodes().items()
        if pid not in initial_worker_pids
    )

    def release_other_episodes() -> bool:
        for marker in blocking_run.get_blocked_episodes().keys() - {blocked_marker}:
            marker.unlink()
        return len(blocking_run.run_directory.records()) == 5

    wait_until(release_other_episodes)
    driver.kill()
    driver.wait()
    saved_records = blocking_run.run_directory.records()

    blocking_run.release_all_episodes()
    driver = blocking_run.start_driver(*options, env=env)
    output = driver.communicate()[0]
    assert driver.returncode == 0, output
    records = blocking_run.run_directory.records()
    assert records[:5] == saved_records
    assert sorted((r.depth, r.sample) for r in records) == [
        (d, s) for d in (1, 2, 3) for s in (0, 1)
    ]
    assert {record.outcome for record in records} == {"pass"}
    assert all(
        len(blocking_run.run_directory.transcript(record).turns) == record.steps
        for record in records
    )
