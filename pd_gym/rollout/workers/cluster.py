"""Connect to a Ray cluster by address, or start a private one for the duration of a block."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import psutil
import ray
from ray._private import ray_constants
from ray.exceptions import RayError

from pd_gym.errors import UserError

PROXY_VARIABLES = [
    convert_case(f"{scheme}_proxy")
    for scheme in ("http", "https", "no")
    for convert_case in (str, str.upper)
]
_AUTH_TOKEN = secrets.token_hex(32)
_OBJECT_STORE_BYTES = 256 << 20
_cluster_lock = threading.Lock()

EnvironmentVariables = Mapping[str, str | None]


def set_environment_variables(values: EnvironmentVariables) -> EnvironmentVariables:
    """Set `values` in the environment, where None unsets, and return the previous values."""
    previous_variables = {name: os.environ.pop(name, None) for name in values}
    os.environ.update({name: value for name, value in values.items() if value is not None})
    return previous_variables


@contextlib.contextmanager
def connect_cluster(address: str | None, cpu_count: int) -> Iterator[EnvironmentVariables | None]:
    """Connect to the Ray that the caller initialized, to `address`, or to a private cluster.

    Yield the proxy variables that the workers of a private cluster must restore, or else None.
    """
    if _cluster_lock.locked():
        raise UserError("another Pool owns this process's Ray; to share it, call ray.init() first")
    if ray.is_initialized():
        yield None
    elif address:
        with _cluster_lock, _join_cluster(address):
            yield None
    else:
        with _cluster_lock, start_private_cluster(cpu_count):
            yield {name: os.environ.get(name) for name in PROXY_VARIABLES}


def _initialize_ray(address: str, **options: Any) -> None:
    """Call `ray.init` and replace its SIGTERM handler, which prints a native stack trace."""
    previous_handler = signal.getsignal(signal.SIGTERM)
    ray.init(address, logging_level=logging.ERROR, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(
            signal.SIGTERM,
            previous_handler or (lambda signal_number, _: sys.exit(128 + signal_number)),
        )


@contextlib.contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    _check_cluster_address(address)
    try:
        try:
            _initialize_ray(address)
        except (OSError, RuntimeError, ValueError, RayError) as error:
            reason = " ".join(str(error).split())
            raise UserError(f"cannot join the Ray cluster at {address}: {reason}") from None
        yield
    finally:
        ray.shutdown()


def _check_cluster_address(address: str) -> None:
    """Reject an invalid or unreachable `address`, which Ray would retry for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise UserError(f"--address takes the head's HOST:PORT, or auto, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise UserError(f"no Ray cluster answers at {address}: {error}") from None


@contextlib.contextmanager
def create_isolation_variables() -> Iterator[dict[str, str]]:
    """Yield variables that bind Ray to loopback, require a token and block outbound requests.

    A head node queries cloud metadata addresses over HTTP even with usage statistics disabled, so
    its proxy is a loopback port that is bound here and never listened on.
    """
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        yield {
            **{
                name: "127.0.0.1" if name.lower() == "no_proxy" else proxy
                for name in PROXY_VARIABLES
            },
            ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "2",  # At Ray's 15, a busy trainer would starve the episodes.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _AUTH_TOKEN,
        }


@contextlib.contextmanager
def start_private_cluster(cpu_count: int) -> Iterator[None]:
    # Ray creates its sockets in this directory, and a socket path is limited to 107 bytes.
    temp_directory = tempfile.TemporaryDirectory(
        None, "pd_gym-ray-", "/tmp", ignore_cleanup_errors=True
    )
    with temp_directory as directory, create_isolation_variables() as variables:
        previous_variables = set_environment_variables(
            {**variables, "TMPDIR": directory, "RAY_ADDRESS": None}
        )
        previous_flag, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            try:
                _initialize_ray(
                    "local",
                    num_cpus=cpu_count,
                    num_gpus=0,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    _temp_dir=directory,
                )
            finally:
                set_environment_variables(previous_variables)
                ray_constants.ENABLE_RAY_CLUSTER = previous_flag
            yield
        finally:
            _stop_private_cluster(directory)


def _stop_private_cluster(directory: str) -> None:
    """Shut down Ray and kill its agents and workers, which outlive it by several seconds."""
    ray_processes = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if any(directory in argument for argument in child.cmdline()):
                ray_processes += [child, *child.children(recursive=True)]
    try:
        ray.shutdown()
    finally:
        for process in ray_processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
