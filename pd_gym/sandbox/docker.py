"""The Docker sandbox: a container that shares no path with the host."""

import asyncio
import contextlib
import os
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Any

import docker
from docker.errors import APIError, DockerException
from docker.types import LogConfig

from pd_gym.errors import CrashError, SetupErrorCode
from pd_gym.sandbox import docker_images, ownership
from pd_gym.sandbox.backend import BASE_ENV, SANDBOX_UID, Limits, Runtime, build_start_error
from pd_gym.sandbox.socket_stream import SocketStream

_FRAME_HEADER = struct.Struct(">BxxxI")
"""The engine's prefix of each output chunk: the file descriptor and the byte count."""
_STDOUT = 1
_COPY_TIMEOUT_SECONDS = 600


class _DockerConnectionError(CrashError):
    """The engine is unreachable. It is a setup error only during `prepare`."""


class _DockerEngine:
    """A client factory. Threads and forked children must not share a connection."""

    def __init__(self) -> None:
        self._api_version = "auto"

    @contextlib.contextmanager
    def open_client(self, timeout_seconds: int = 60) -> Iterator[docker.DockerClient]:
        try:
            client = docker.from_env(version=self._api_version, timeout=timeout_seconds)
        except DockerException as error:
            message = f"no Docker engine answers ({_format_root_cause(error)})"
            raise _DockerConnectionError(message) from None
        with contextlib.closing(client):
            self._api_version = client.api.api_version
            try:
                yield client
            except (DockerException, OSError) as error:
                raise CrashError(f"Docker failed: {_format_root_cause(error)}") from None


def _find_root_cause(error: BaseException) -> BaseException:
    """Unwrap `error`. The SDK wraps a connection failure in several less specific exceptions."""
    cause = error.__cause__ or error.__context__
    return _find_root_cause(cause) if cause and not isinstance(error, APIError) else error


def _format_root_cause(error: BaseException) -> str:
    cause = _find_root_cause(error)
    attribute = "explanation" if isinstance(cause, APIError) else "strerror"
    return str(getattr(cause, attribute, None) or cause)


def _get_setup_error_code(error: CrashError) -> SetupErrorCode:
    if not isinstance(error, _DockerConnectionError):
        return SetupErrorCode.START_FAILED
    if isinstance(_find_root_cause(error), PermissionError):
        return SetupErrorCode.DOCKER_PERMISSION_DENIED
    return SetupErrorCode.DOCKER_UNREACHABLE


def _build_container_config(
    api: docker.APIClient, runtime: Runtime, limits: Limits
) -> dict[str, Any]:
    tmpfs_options = f"exec,uid={SANDBOX_UID},gid={SANDBOX_UID},mode=755"
    mounts = {path: f"size={size},{tmpfs_options}" for path, size in limits.mounts.items()}
    host_config = api.create_host_config(
        network_mode="none",
        ipc_mode="private",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        read_only=True,
        tmpfs={**mounts, "/dev/mqueue": "ro"},
        mounts=[docker_images.build_runtime_mount(runtime, read_only=True)],
        pids_limit=limits.processes,
        mem_limit=limits.ceiling,
        memswap_limit=limits.ceiling,
        log_config=LogConfig(type="none"),
        init=False,
        auto_remove=True,
    )
    return {
        "host_config": host_config,
        "entrypoint": ["python3"],
        "user": f"{SANDBOX_UID}:{SANDBOX_UID}",
        "hostname": "sandbox",
        "working_dir": "/",
        "environment": BASE_ENV,
        "use_config_proxy": False,
        "healthcheck": {"test": ["NONE"]},
        "labels": {docker_images.LABEL: ownership.get_owner_label()},
        # The SDK then sets StdinOnce: when the owner's socket closes, so does stdin. The
        # supervisor exits, and the engine removes the container.
        "stdin_open": True,
        "detach": False,
    }


def _attach_socket(api: docker.APIClient, container_id: str) -> socket.socket:
    socket_io: Any = api.attach_socket(
        container_id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
    )
    with contextlib.closing(socket_io._response):
        if not isinstance(socket_io, socket.SocketIO):
            reason = "DOCKER_HOST must name a Unix socket or plain TCP, not SSH or TLS"
            raise build_start_error("docker", reason, SetupErrorCode.DOCKER_TRANSPORT_UNSUPPORTED)
        return socket.socket(fileno=os.dup(socket_io.fileno()))


def _remove_container(api: docker.APIClient, container_id: str) -> None:
    with contextlib.suppress(APIError):  # The engine has already removed it.
        try:
            api.remove_container(container_id, force=True)
        except APIError:
            api.wait(container_id, timeout=30, condition="removed")


class DockerTransport:
    def __init__(
        self, engine: _DockerEngine, container_id: str, socket_stream: SocketStream
    ) -> None:
        self._engine = engine
        self.container_id = container_id
        self._socket_stream = socket_stream
        self._stdout_buffer = bytearray()
        self._stderr_tail = b""

    async def read(self, size: int) -> bytes:
        while len(self._stdout_buffer) < size:
            source_fd, length = _FRAME_HEADER.unpack(
                await self._socket_stream.read(_FRAME_HEADER.size)
            )
            chunk = await self._socket_stream.read(length)
            if source_fd == _STDOUT:
                self._stdout_buffer += chunk
            else:
                self._stderr_tail = (self._stderr_tail + chunk)[-4000:]
        data = bytes(self._stdout_buffer[:size])
        del self._stdout_buffer[:size]
        return data

    def write(self, data: bytes) -> None:
        self._socket_stream.write(data)

    async def close(self) -> str:
        self._socket_stream.close()
        await asyncio.to_thread(self._destroy_container)
        return self._stderr_tail.decode(errors="replace")

    def _destroy_container(self) -> None:
        with contextlib.suppress(CrashError), self._engine.open_client() as client:
            _remove_container(client.api, self.container_id)


class DockerBackend:
    counts_processes = True

    def __init__(self, image: str) -> None:
        self._custom_image = image
        self._engine = _DockerEngine()
        self._prepare_lock = threading.Lock()
        self._images: dict[Runtime, str] = {}

    async def prepare(self, runtime: Runtime) -> None:
        if runtime not in self._images:
            await asyncio.to_thread(self._ensure_image, runtime)

    async def launch(self, runtime: Runtime, limits: Limits, argv: list[str]) -> DockerTransport:
        container_id, attached_socket = await asyncio.to_thread(
            self._start_container, runtime, limits, argv
        )
        return DockerTransport(self._engine, container_id, await SocketStream.open(attached_socket))

    def _ensure_image(self, runtime: Runtime) -> None:
        with self._prepare_lock:  # Not an asyncio lock: the engines of a process share a backend.
            if runtime not in self._images:
                self._images[runtime] = self._prepare_image(runtime)

    def _prepare_image(self, runtime: Runtime) -> str:
        try:
            with self._engine.open_client(_COPY_TIMEOUT_SECONDS) as client:
                if self._custom_image:
                    image = docker_images.validate_custom_image(client, self._custom_image)
                else:
                    image = docker_images.ensure_default_image(client, runtime.python)
                docker_images.copy_runtime(client.api, image, runtime)
        except CrashError as error:
            raise build_start_error("docker", error, _get_setup_error_code(error)) from None
        return image

    def _start_container(
        self, runtime: Runtime, limits: Limits, argv: list[str]
    ) -> tuple[str, socket.socket]:
        with self._engine.open_client() as client, contextlib.ExitStack() as cleanup_stack:
            api = client.api
            options = _build_container_config(api, runtime, limits)
            container_id = api.create_container(self._images[runtime], argv, **options)["Id"]
            cleanup_stack.callback(_remove_container, api, container_id)
            attached_socket = cleanup_stack.enter_context(_attach_socket(api, container_id))
            api.start(container_id)
            cleanup_stack.pop_all()
        return container_id, attached_socket


def create(option: str) -> DockerBackend:
    """Return a backend for the image `option`, or for pd_gym's default image if it is empty."""
    return DockerBackend(option)
