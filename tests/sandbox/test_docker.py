"""Behavior specific to the Docker backend."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest

from pd_gym.errors import SetupError, SetupErrorCode, UserError
from pd_gym.sandbox import docker_images, ownership
from pd_gym.sandbox.backend import HOST_PYTHON_VERSION, Runtime
from pd_gym.sandbox.box import Sandbox
from pd_gym.sandbox.docker import create
from tests.engine_support import run_coroutine

from .support import create_test_runtime, open_sandbox, run_bash

pytestmark = pytest.mark.integration


@pytest.fixture
def image(docker_client):
    return docker_images.ensure_default_image(docker_client, HOST_PYTHON_VERSION)


@pytest.fixture
def new_runtime(tmp_path):
    (tmp_path / "runtime").mkdir()
    (tmp_path / "runtime/file").write_text("complete")
    return Runtime(tmp_path / "runtime")


def read_runtime_file(image, runtime):
    sandbox = run_coroutine(Sandbox.start(f"docker:{image}", runtime))
    try:
        return run_bash(sandbox, "cat /runtime/file").output
    finally:
        run_coroutine(sandbox.close())


def test_container_has_no_bind_mount_log_or_network(docker_client):
    with open_sandbox("docker") as sandbox:
        assert run_bash(sandbox, "node").output == "node\n"
        attributes = docker_client.containers.list(ignore_removed=True)[0].attrs
    assert [(mount["Type"], mount["RW"]) for mount in attributes["Mounts"]] == [("volume", False)]
    assert attributes["HostConfig"]["LogConfig"]["Type"] == "none"
    assert attributes["HostConfig"]["NetworkMode"] == "none"


def test_concurrent_prepare_copies_runtime_once(image, new_runtime, monkeypatch):
    copies, put_archive = [], docker.APIClient.put_archive
    monkeypatch.setattr(
        docker.APIClient, "put_archive", lambda *arguments: copies.append(put_archive(*arguments))
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run_coroutine(create(image).prepare(new_runtime)), range(3)))
    assert read_runtime_file(image, new_runtime) == "complete"
    assert len(copies) == 1


def test_orphaned_runtime_copy_is_repeated(docker_client, image, new_runtime, monkeypatch):
    with subprocess.Popen(["true"]) as exited_process, monkeypatch.context() as patch:
        owner_label = f"{ownership.get_owner_label().rpartition('-')[0]}-{exited_process.pid}"
        patch.setattr(ownership, "get_owner_label", lambda: owner_label)
        docker_images._lock_volume(docker_client.api, image, new_runtime)
    assert read_runtime_file(image, new_runtime) == "complete"
    assert not docker_client.api.containers(all=True, filters={"status": "created"})


def test_missing_image_error_names_image(docker_client):
    with pytest.raises(UserError, match="has no image absent:1"), open_sandbox("docker:absent:1"):
        pass


def test_image_with_volume_is_rejected(docker_client):
    docker_client.api.import_image_from_data(bytes(1024), "with-volume", changes=["VOLUME /data"])
    with pytest.raises(UserError, match="declares a VOLUME"), open_sandbox("docker:with-volume"):
        pass


def test_unreachable_engine_raises_one_line_setup_error(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SetupError) as error_info:
        run_coroutine(create("").prepare(create_test_runtime()))
    assert error_info.value.code is SetupErrorCode.DOCKER_UNREACHABLE
    assert str(error_info.value) == (
        "the docker sandbox cannot start here: "
        "no Docker engine answers (No such file or directory); run pd-gym doctor"
    )
