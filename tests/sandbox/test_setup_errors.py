"""Each setup failure has a code, by which `pd-gym doctor` selects its remedy."""

import asyncio
import pickle
import sys

import docker
import pytest

from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.cli import doctor
from pd_gym.errors import SetupError, SetupErrorCode
from pd_gym.sandbox import backend, bubblewrap
from pd_gym.sandbox.backend import Runtime
from pd_gym.sandbox.docker import DockerBackend


def get_error_code(function, *arguments):
    with pytest.raises(SetupError) as error_info:
        function(*arguments)
    return error_info.value.code


def test_invalid_chromium_path_has_code(tmp_path, monkeypatch):
    monkeypatch.setenv("PD_GYM_CHROMIUM", str(tmp_path / "absent"))
    code = get_error_code(find_chromium_executable.__wrapped__)
    assert code is SetupErrorCode.CHROMIUM_PATH_INVALID


def test_missing_bubblewrap_has_code(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    code = get_error_code(bubblewrap._build_command, Runtime(tmp_path))
    assert code is SetupErrorCode.BUBBLEWRAP_NOT_FOUND


def test_unwritable_cache_has_code(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PD_GYM_CACHE", str(tmp_path / "file/cache"))
    code = get_error_code(bubblewrap._ensure_cached_mounts, Runtime(tmp_path))
    assert code is SetupErrorCode.CACHE_NOT_WRITABLE


def test_missing_extra_has_code(monkeypatch):
    monkeypatch.setitem(sys.modules, "pd_gym.sandbox.docker", None)
    code = get_error_code(backend.get_backend, "docker:unused")
    assert code is SetupErrorCode.EXTRA_NOT_INSTALLED


def test_denied_docker_socket_has_code(tmp_path, monkeypatch):
    def deny_connection(**_):
        raise docker.errors.DockerException("wrapper") from PermissionError(13, "localized text")

    monkeypatch.setattr(docker, "from_env", deny_connection)
    code = get_error_code(asyncio.run, DockerBackend("").prepare(Runtime(tmp_path)))
    assert code is SetupErrorCode.DOCKER_PERMISSION_DENIED


@pytest.mark.parametrize("code", [c for c in SetupErrorCode if c != SetupErrorCode.START_FAILED])
def test_remedy_depends_on_code_and_not_on_message(code):
    error = SetupError("unknown option", code)
    assert doctor._find_remedy("bubblewrap", error) == doctor._REMEDIES_BY_CODE[code]


def test_start_failure_remedy_depends_on_program_output():
    error = backend.build_start_error("bubblewrap", "bwrap: Unknown option --disable-userns")
    assert "0.8 or later" in doctor._find_remedy("bubblewrap", error)


def test_setup_error_keeps_code_when_pickled():
    """Ray pickles the exceptions of a worker."""
    error = pickle.loads(pickle.dumps(SetupError("message", SetupErrorCode.DOCKER_UNREACHABLE)))
    assert (str(error), error.code) == ("message", SetupErrorCode.DOCKER_UNREACHABLE)
