"""Install-time compilation of an app's Python, which `guest/app_bytecode.py` loads."""

from pd_gym.errors import UserError
from pd_gym.sandbox.backend import Runtime
from pd_gym.sandbox.box import Sandbox
from pd_gym.spec.serialization import FileTree

BYTECODE_FILENAME = ".bytecode"
"""The name of the bytecode cache file in the sandbox."""
_COMPILE_TIMEOUT_SECONDS = 300


async def compile_bytecode(sandbox_backend: str, runtime: Runtime, source: FileTree) -> FileTree:
    """Return the bytecode record of each file of `source`, by path."""
    sandbox = await Sandbox.start(sandbox_backend, runtime)
    try:
        await sandbox.put_files("/app", source)
        await sandbox.put_files("/tmp", {"records/": b""})
        result = await sandbox.run_command(
            ["python", "/runtime/guest/app_bytecode.py"], {}, _COMPILE_TIMEOUT_SECONDS
        )
        if result.exit_status:
            raise UserError(f"compiling the app's Python failed: {result.output[-700:]}")
        return {
            path: record
            for path, record in (await sandbox.scan_changes("/tmp/records")).items()
            if record
        }
    finally:
        await sandbox.close()
