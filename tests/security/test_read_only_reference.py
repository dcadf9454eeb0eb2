"""The reference cannot modify its code. A writable instance of the same app is the control."""

import ast
import contextlib

import pytest

from pd_gym.errors import AppError
from pd_gym.runtime import write_protection
from pd_gym.runtime.install.installer import install_app
from pd_gym.runtime.install.source import write_tree
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.spec.catalog import App
from tests.engine_support import run_coroutine

pytestmark = pytest.mark.integration

SERVER = b"""
import os, socket
from pathlib import Path

if "BUILD_AT_START" in os.environ:
    os.system("mkdir -p dist && echo built > dist/app.js")

def try_operation(statement):
    try:
        exec(statement)
    except OSError:
        return False
    return True

listener = socket.create_server(("127.0.0.1", 8000))
while True:
    with listener.accept()[0] as connection:
        if statement := connection.makefile().readline():
            connection.sendall(repr(try_operation(statement)).encode())
"""
CODE_WRITES = [
    "Path('static/new.html').touch()",
    "Path('static/app.js').write_text('')",
    "Path('dist/new.html').touch()",
    "Path('dist/app.js').write_text('')",
    "os.mkdir('directory')",
    "os.symlink('/app/server.py', 'static/link.txt')",
    "os.rename('static/app.js', 'static/app.txt')",
    "os.unlink('dist/app.js')",
    "open(os.environ.get('APP_BYTECODE_PATH', '/tmp/.bytecode'), 'a').close()",
]
DATA_WRITES = [
    "os.mkdir('/state/a'); Path('/state/a/b').touch(); os.rename('/state/a/b', '/state/b')",
    "Path('/tmp/a').write_text('a'); Path('/dev/shm/a').touch(); Path(os.devnull).write_text('')",
    "Path('cache/a').touch(exist_ok=False)",
]
BUILD = 'build = "mkdir -p dist cache && echo built > dist/app.js"\n'
DIRECTORIES = '[source]\ngenerated = ["dist", "cache"]\nwritable = ["cache"]\n'
SERVICE = '[[service]]\ncommand = "python server.py"\nport = 8000\n'
MANIFESTS = {
    "spawned": BUILD + DIRECTORIES + SERVICE,
    "forked": BUILD + DIRECTORIES + SERVICE + 'preload = ["json"]',
    "built_at_start": 'env = { BUILD_AT_START = "1" }\n' + DIRECTORIES + SERVICE,
}


def install_test_app(tmp_path, manifest, server=SERVER, sandbox_backend="bubblewrap"):
    files = {"source/server.py": server, "source/static/app.js": b"alert(1)"}
    write_tree(files | {"app.toml": f'about = ""\n{manifest}'.encode()}, tmp_path / "writer")
    return install_app(App(tmp_path / "writer"), sandbox_backend)


@contextlib.asynccontextmanager
async def open_instance(installed_app, is_trusted=True):
    pool = InstancePool()
    acquire = pool.acquire_trusted_instance if is_trusted else pool.acquire_unused_instance
    instance = await acquire(installed_app.workspace_spec)
    try:
        yield instance
    finally:
        await instance.close()


async def filter_permitted(instance, statements):
    """Return the `statements` that the app's server executes without an `OSError`."""
    permitted_statements = []
    for statement in statements:
        chunks = []
        stream = instance.sandbox.open_connection(8000, chunks.append, f"{statement}\n".encode())
        await instance.sandbox.wait_for_response(stream)
        if ast.literal_eval(b"".join(chunks).decode()):
            permitted_statements.append(statement)
    return permitted_statements


async def start_app(instance, installed_app):
    await instance.load_source(installed_app.source)
    await instance.start_services()


@pytest.mark.parametrize("manifest_name", MANIFESTS)
def test_trusted_instance_can_write_only_data(tmp_path, manifest_name):
    installed_app = install_test_app(tmp_path, MANIFESTS[manifest_name])
    other_writes = [
        "Path('/runtime/guest/new.py').touch()",
        "Path('/opt/python/new.py').touch()",
        "os.chmod('static', 0o700); Path('static/new.html').touch()",
    ]

    async def check_instance():
        async with open_instance(installed_app) as instance:
            for _ in range(2):  # A pooled instance is reused.
                await start_app(instance, installed_app)
                statements = CODE_WRITES + other_writes + DATA_WRITES
                assert await filter_permitted(instance, statements) == DATA_WRITES
                assert await instance.sandbox.read("dist/app.js", 99) == b"built\n"

    run_coroutine(check_instance())


def test_agent_instance_can_write_code(tmp_path):
    installed_app = install_test_app(tmp_path, MANIFESTS["spawned"])

    async def check_instance():
        async with open_instance(installed_app, is_trusted=False) as instance:
            await start_app(instance, installed_app)
            assert await filter_permitted(instance, CODE_WRITES) == CODE_WRITES

    run_coroutine(check_instance())


def test_file_modes_protect_code_without_landlock(tmp_path, monkeypatch):
    installed_app = install_test_app(tmp_path, MANIFESTS["spawned"])
    monkeypatch.setattr(write_protection, "_landlock_support_by_backend", {"bubblewrap": False})
    monkeypatch.setattr(write_protection, "_DATA_DIRECTORIES", ("/",))  # Landlock denies nothing.

    async def check_instance():
        async with open_instance(installed_app) as instance:
            for _ in range(2):
                await start_app(instance, installed_app)
                assert await filter_permitted(instance, CODE_WRITES + DATA_WRITES) == DATA_WRITES

    run_coroutine(check_instance())


def test_write_at_start_fails_with_remedy(tmp_path):
    installed_app = install_test_app(tmp_path, SERVICE, b"open('data.db', 'w')")

    async def check_instance():
        async with open_instance(installed_app) as instance:
            with pytest.raises(AppError, match=r"data\.db'\n/app is read-only"):
                await start_app(instance, installed_app)

    run_coroutine(check_instance())


def test_reference_window_is_read_only(memo, start_agent):
    (memo / "source/main.py").write_text(
        (memo / "source/main.py").read_text().replace('"/state/broken"', '"/app/broken"')
    )
    agent = start_agent()
    for target in ("current", "reference"):
        agent.call_browser(target, "goto", "/break")
    assert agent.run_bash("ls broken").startswith("broken\n[exit 0]")
    reference_instance = agent.episode.tool_handler.reference.session.instance
    assert "PermissionError" in reference_instance.drain_log()
    assert run_coroutine(reference_instance.collect_edits()) == {}
