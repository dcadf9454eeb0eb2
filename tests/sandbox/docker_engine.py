"""A private Docker engine, with images built from the host's programs. It needs root."""

import contextlib
import io
import os
import re
import secrets
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import docker
import pytest
from docker.errors import DockerException

from pd_gym.sandbox import cgroup, docker_images, interpreters
from pd_gym.sandbox.backend import HOST_PYTHON_VERSION

_IMAGE_PROGRAMS = (
    "sh bash grep cat head ln ls mkdir mkfifo mv readlink rm setsid sleep touch tr unshare"
)
_EXCLUDED_PACKAGES = {
    "ensurepip",
    "lib2to3",
    "tkinter",
    "turtledemo",
    "pydoc_data",
    "distutils",
    "unittest",
}
_EXCLUDED_MODULE_PREFIXES = (
    "config-",
    "_tkinter",
    "_test",
    "_curses",
    "readline",
    "nis",
    "_dbm",
    "_gdbm",
)


def _filter_archive_entry(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    name = Path(entry.name).name
    return (
        None if name in _EXCLUDED_PACKAGES or name.startswith(_EXCLUDED_MODULE_PREFIXES) else entry
    )


def _build_python_base_image() -> bytes:
    """Return a substitute for the base image that the Dockerfile would pull."""
    prefix = interpreters.ensure_python_prefix(HOST_PYTHON_VERSION)
    stdlib_directory = next(prefix.glob(f"lib*/python{HOST_PYTHON_VERSION}"))
    files = {f"bin/{name}": shutil.which(name) for name in _IMAGE_PROGRAMS.split()}
    files |= {f"usr/local/bin/{name}": prefix / "bin/python3" for name in ("python", "python3")}
    modules = [
        module
        for module in stdlib_directory.glob("lib-dynload/*")
        if not module.name.startswith(_EXCLUDED_MODULE_PREFIXES)
    ]
    ldd_output = subprocess.run(
        ["ldd", *files.values(), *modules],
        env={**os.environ, "LD_LIBRARY_PATH": str(prefix / "libpython")},
        capture_output=True,
        text=True,
    ).stdout
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/\S+) \(", ldd_output, re.MULTILINE):
        files[f"usr/lib/{name}" if name and "/" not in name else (name or path)[1:]] = path
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        archive.add(
            stdlib_directory,
            f"usr/local/{stdlib_directory.relative_to(prefix)}",
            filter=_filter_archive_entry,
        )
        for name, path in files.items():
            archive.add(path, name)
    return buffer.getvalue()


def _build_node_base_image() -> bytes:
    """Return an image with a stub script as node, because the real binary is large."""
    buffer, script = io.BytesIO(), b"#!/bin/sh\necho node\n"
    entry = tarfile.TarInfo("usr/local/bin/node")
    entry.size, entry.mode = len(script), 0o755
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(script))
    return buffer.getvalue()


def _start_daemon(directory: Path) -> subprocess.Popen[bytes]:
    """Start dockerd in new namespaces, isolated from the mounts and bridges of the host."""
    (directory / "config.json").write_text("{}")
    options = {
        "host": f"unix://{directory}/socket",
        "config-file": directory / "config.json",
        "data-root": directory / "data",
        "exec-root": directory / "exec",
        "pidfile": directory / "pid",
        "cgroup-parent": directory.name,
        "exec-opt": "native.cgroupdriver=cgroupfs",
        "containerd-namespace": directory.name,
        "containerd-plugins-namespace": f"{directory.name}-plugins",
        "bridge": "none",
        **dict.fromkeys(("iptables", "ip-forward", "ip-masq"), "false"),
    }
    unshare_command = ["unshare", "--mount", "--net", "setpriv", "--pdeathsig", "TERM"]
    with (directory / "log").open("wb") as log:
        command = [
            *unshare_command,
            "dockerd",
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        return subprocess.Popen(command, stdout=log, stderr=log)


def _connect_to_daemon(daemon: subprocess.Popen[bytes], directory: Path) -> docker.DockerClient:
    deadline = time.monotonic() + 120
    while daemon.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(DockerException):
            return docker.DockerClient(f"unix://{directory}/socket", timeout=300)
        time.sleep(0.1)
    pytest.fail(f"dockerd did not start:\n{(directory / 'log').read_text()[-2000:]}")


@pytest.fixture(scope="session")
def docker_client() -> Iterator[docker.DockerClient]:
    """A client of a private engine. DOCKER_HOST is set, so `sandbox="docker"` needs no pull."""
    if os.geteuid() or not shutil.which("dockerd"):
        pytest.fail("the Docker tests need root and dockerd (the package docker.io)")
    # containerd rejects some of the names that `mkdtemp` generates.
    (directory := Path(tempfile.gettempdir(), f"engine-{secrets.token_hex(4)}")).mkdir(0o700)
    daemon = _start_daemon(directory)
    try:
        python_image = _build_python_base_image()
        with (
            contextlib.closing(_connect_to_daemon(daemon, directory)) as client,
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setenv("DOCKER_HOST", f"unix://{directory}/socket")
            patch.delenv("DOCKER_TLS_VERIFY", raising=False)
            patch.delenv("DOCKER_CERT_PATH", raising=False)
            dockerfile = Path(docker_images.__file__).with_name("Dockerfile").read_text()
            for name, tag in re.findall(r"^FROM (\w+):(\S+)", dockerfile, re.MULTILINE):
                client.api.import_image_from_data(
                    python_image if name == "python" else _build_node_base_image(),
                    name,
                    tag.replace("${PYTHON}", HOST_PYTHON_VERSION),
                    changes=["ENV PATH=/usr/local/bin:/bin FROM_THE_IMAGE=1"],
                )
            yield client
    finally:
        daemon.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            daemon.wait(20)
        daemon.kill()
        daemon.wait()
        shutil.rmtree(directory)
        for process_cgroup in cgroup.find_process_cgroups().values():
            for parent in (process_cgroup, process_cgroup.parent):
                with contextlib.suppress(OSError):
                    (parent / directory.name).rmdir()
