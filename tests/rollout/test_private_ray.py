import contextlib
import ipaddress
import os
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.rollout.blocking_policy import filter_running_processes, get_process_tree, wait_until


def is_loopback(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def list_connections(processes: list[psutil.Process]) -> list:
    connections = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            connections += process.net_connections("inet")
    return connections


@pytest.mark.integration
def test_private_ray_binds_loopback_and_sigint_leaves_resumable_run(blocking_run):
    options = ("--workers", "1", "--concurrency", "1")
    driver, sockets = blocking_run.start_driver(*options), []

    def sample_connections() -> dict:
        sockets.extend(list_connections(get_process_tree(driver.pid)))
        return blocking_run.get_blocked_episodes()

    (marker,) = wait_until(sample_connections)
    assert len({s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}) >= 4
    assert {
        address.ip
        for s in sockets
        for address in (s.laddr, s.raddr)
        if address and not is_loopback(address.ip)
    } == set()

    raylet = next(process for process in get_process_tree(driver.pid) if process.name() == "raylet")
    variables = raylet.environ()
    proxy = urlsplit(variables["http_proxy"])
    assert variables["https_proxy"] == variables["http_proxy"]
    assert proxy.hostname == variables["no_proxy"] == "127.0.0.1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((proxy.hostname, proxy.port))

    marker.unlink()
    wait_until(lambda: blocking_run.run_directory.records() and blocking_run.get_blocked_episodes())
    started_processes, saved_records = (
        get_process_tree(driver.pid),
        blocking_run.run_directory.records(),
    )
    os.killpg(driver.pid, signal.SIGINT)
    output = driver.communicate()[0]
    assert driver.returncode == 130 and "Traceback" not in output, output
    wait_until(lambda: not filter_running_processes(started_processes))
    assert not Path(variables["TMPDIR"]).exists()
    patches = [
        path.read_text() for path in (blocking_run.run_directory.path / "episodes").glob("*.diff")
    ]
    assert len(saved_records) == 1 and len(patches) == 2 and all("lamp is on" in p for p in patches)

    blocking_run.release_all_episodes()
    driver = blocking_run.start_driver(*options)
    output = driver.communicate()[0]
    assert driver.returncode == 0, output
    assert ["all", "3", "100%", "100%", "0%"] in [line.split() for line in output.splitlines()]
    assert blocking_run.run_directory.records()[:1] == saved_records
