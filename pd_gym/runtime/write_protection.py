"""Write protection of /app against an instance's own services. /runtime is a read-only mount.

Landlock restricts each service from its start. File modes, set once the services listen, protect
what Landlock cannot: the output of a service that builds at start, and all of /app on a kernel
without Landlock.
"""

from pd_gym.errors import CrashError
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.sandbox import box

LANDLOCK_ARGV = ("python", "-I", "-S", "/runtime/guest/app_landlock.py")

_DATA_DIRECTORIES = ("/state", "/tmp", "/dev")
_landlock_support_by_backend: dict[str, bool] = {}


class WriteProtection:
    def __init__(self, sandbox: box.Sandbox, spec: WorkspaceSpec) -> None:
        self._sandbox = sandbox
        self._sandbox_backend = spec.sandbox_backend
        self._writable_directories = _get_absolute_paths(spec.writable_directories)
        self._startup_directories = _get_absolute_paths(
            () if spec.build_command else spec.generated_directories
        )
        """Writable while the services start: with no build command, a service generates them."""
        self._locked_directories: list[str] = []
        self.requires_full_reload = False
        """Whether /app has changes that `Instance.collect_edits` cannot report."""

    @property
    def landlock_paths(self) -> list[str]:
        """The paths that the Landlock ruleset of a service leaves writable."""
        return [*_DATA_DIRECTORIES, *self._writable_directories, *self._startup_directories]

    async def unlock_directories(self) -> None:
        """Prepare /app for a build or a service start."""
        if self._locked_directories:
            await self._run_command("chmod", "-R", "u+w", *self._locked_directories)
            self._locked_directories = []

    async def create_directories(self) -> None:
        """Create the directories in /app of `landlock_paths`, since a rule needs an inode."""
        if directories := [*self._writable_directories, *self._startup_directories]:
            self.requires_full_reload = True
            await self._run_command("mkdir", "-p", *directories)

    async def lock_directories(self) -> None:
        """Remove write permission from the code that Landlock leaves writable."""
        directories = self._startup_directories if await self._has_landlock() else ["/app"]
        if directories and not self._locked_directories:
            self._locked_directories, self.requires_full_reload = directories, True
            await self._run_command("chmod", "-R", "a-w", *directories)
            if self._writable_directories:
                await self._run_command("chmod", "-R", "u+w", *self._writable_directories)

    async def _has_landlock(self) -> bool:
        if self._sandbox_backend not in _landlock_support_by_backend:
            result = await self._sandbox.run_command(LANDLOCK_ARGV, {}, box.DEADLINE)
            _landlock_support_by_backend[self._sandbox_backend] = result.exit_status == 0
        return _landlock_support_by_backend[self._sandbox_backend]

    async def _run_command(self, *argv: str) -> None:
        result = await self._sandbox.run_command(argv, {}, box.DEADLINE)
        if result.exit_status:
            raise CrashError(f"`{' '.join(argv)}` failed\n{result.output.strip()}")


def _get_absolute_paths(directories: tuple[str, ...]) -> list[str]:
    return [f"/app/{directory.strip('/')}" for directory in directories]
