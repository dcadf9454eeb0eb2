"""The app server of the baselines: cold starts, and a TCP port on localhost."""

import asyncio
import dataclasses
import json

from pd_gym.masking.patch import compute_changes
from pd_gym.runtime.install.installer import GUEST_DIRECTORY, InstalledApp
from pd_gym.runtime.instance import Instance
from pd_gym.spec.serialization import FileTree
from pd_gym.sync_engine import get_default_engine


class BaselineServer:
    """An app without preloading. Its sandbox only provides directories; creation is not timed."""

    def __init__(self, installed_app: InstalledApp) -> None:
        manifest = installed_app.manifest
        services = tuple(service.model_copy(update={"preload": ()}) for service in manifest.service)
        cold_manifest = manifest.model_copy(update={"service": services})
        self._engine, self._port = get_default_engine(), manifest.port
        self._instance = self._engine.run_coroutine(
            Instance.create_instance(
                dataclasses.replace(installed_app, manifest=cold_manifest).workspace_spec
            )
        )
        self._instance.agent_visible = False
        self._server = self._engine.run_coroutine(
            asyncio.start_server(self._relay_connection, "127.0.0.1", 0)
        )
        self.origin = f"http://localhost:{self._server.sockets[0].getsockname()[1]}"
        self.url = self.origin + manifest.start
        self._tree: FileTree = {}

    @property
    def clock_script(self) -> str:
        """An init script that sets the browser's clock to the app's."""
        offset_ms = json.dumps(self._instance.clock_offset * 1000)
        determinism_source = (GUEST_DIRECTORY / "determinism.cjs").read_text()
        call = f"installDeterminism(globalThis, () => {offset_ms}, '0')"
        return f"(module => {{{determinism_source}; {call}}})()"

    def start_app(self, tree: FileTree) -> None:
        """Start `tree` on the seed data without blocking, so that a browser can start meanwhile."""
        self._engine.run_coroutine(self._instance.load_source(tree))
        self._tree = tree
        self._startup_future = self._engine.loop_thread.submit_coroutine(
            self._instance.start_services()
        )

    def wait_until_ready(self) -> None:
        self._startup_future.result()

    def restart_app(self, tree: FileTree) -> None:
        """Restart with the source `tree`, keeping the app's data."""
        for path, content in compute_changes(self._tree, tree).items():
            self._engine.run_coroutine(self._instance.sandbox.write(path, content))
        self._engine.run_coroutine(self._instance.invalidate_paths(["any file"]))
        self._engine.run_coroutine(self._instance.start_services())

    def close(self) -> None:
        self._engine.run_coroutine(self._close_server())

    async def _close_server(self) -> None:
        self._server.close()
        await self._instance.close()

    async def _relay_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        stream = self._instance.sandbox.open_connection(
            self._port,
            lambda data: writer.is_closing() or writer.write(data),
            wait_until_listening=True,
        )
        stream.response_future.add_done_callback(lambda _: writer.close())
        try:
            while data := await reader.read(1 << 16):
                stream.write(data)
        except ConnectionError:
            pass
        finally:
            stream.close()
