import pytest

from tests.engine_support import run_coroutine

from .docker_engine import docker_client  # noqa: F401
from .support import LIMITS, open_sandbox


@pytest.fixture(scope="session", params=["bubblewrap", "docker"])
def backend_name(request):
    if request.param == "docker":
        request.getfixturevalue("docker_client")
    return request.param


@pytest.fixture(scope="module")
def shared_sandbox(backend_name):
    with open_sandbox(backend_name) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(shared_sandbox):
    """A sandbox with no process and no file."""
    yield shared_sandbox
    run_coroutine(shared_sandbox.kill_processes())
    run_coroutine(shared_sandbox.put_files("/app", {}, clear_directories=list(LIMITS.mounts)))
