"""Replays an app's traces on one file tree, and moves between them by checkpoints."""

from collections.abc import Callable, Set

from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.errors import CrashError
from pd_gym.replay.executor import replay_trace
from pd_gym.replay.faults import limit_replay_duration
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.session.browser_session import BrowserSession, SessionCheckpoint
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import get_inputs
from pd_gym.spec.verdict import Failure

CheckpointsByTrace = dict[str | None, SessionCheckpoint | None]
"""By the name of the trace that had just ended. The value is None if its restore failed."""

_UNKNOWN_POSITION = ""


class TraceNavigator:
    def __init__(
        self,
        session: BrowserSession,
        tree: FileTree,
        variant: int,
        determinism: DeterminismConfig | None = None,
        get_ignored_phrases: Callable[[str], Set[str]] = lambda _: frozenset(),
        checkpoints: CheckpointsByTrace | None = None,
        allow_partial_match: bool = False,
        warm_restore: bool = False,
    ) -> None:
        """Without `checkpoints`, every stage is reached by replaying its whole lineage.

        With `allow_partial_match`, a restored page may show less, as when a mask removed controls.
        With `warm_restore`, a restore does not restart the server, until one goes wrong. Use it
        only with `confirm_trace`, which verifies every failure that follows a restore.
        """
        self.session = session
        self.variant = variant
        self.checkpoints = checkpoints
        self.used_checkpoint = False
        """Whether a checkpoint was restored since the last restart."""
        self.snapshots: list[PageSnapshot] = []
        """The page before each step of the trace that was replayed last."""
        self._app = session.installed_app.app
        self._tree = tree
        self._determinism = determinism
        self._get_ignored_phrases = get_ignored_phrases
        self._position: str | None = _UNKNOWN_POSITION
        self._started = False
        self._allow_partial_match = allow_partial_match
        self._warm_restore = warm_restore and len(session.installed_app.manifest.service) == 1

    def is_at_trace(self, name: str | None) -> bool:
        return self._position == name

    def invalidate_position(self) -> None:
        """Record that the caller has acted on the page."""
        self._position = _UNKNOWN_POSITION

    def set_position(self, name: str) -> None:
        """Record that the caller has replayed the trace `name` to its end."""
        self._position = name

    def switch_variant(self, variant: int, checkpoints: CheckpointsByTrace) -> None:
        """Continue with the inputs of `variant`, in the same browser context."""
        self.variant, self.checkpoints = variant, checkpoints
        self.invalidate_position()

    async def restart_app(self) -> None:
        async with limit_replay_duration([self.session.instance.sandbox.sample_cpu_usage]):
            await self.session.start_app(self._tree, self._determinism)
        self._position, self._started, self.used_checkpoint = None, True, False

    async def navigate_to_trace(self, name: str | None) -> Failure | None:
        """Reach the state after the trace `name`, or the first page if `name` is None."""
        if self._position == name:
            return None
        if self.checkpoints and (checkpoint := self.checkpoints.get(name)):
            if not self._started:
                await self.session.close()
                await self.session.instance.load_source(
                    self._tree, self._determinism or DeterminismConfig()
                )
                self._started = True
            if await self._restore_checkpoint(checkpoint):
                self._position, self.used_checkpoint = name, True
                return None
            self.checkpoints[name], self._position = None, _UNKNOWN_POSITION
        if name is None:
            await self.restart_app()
            return None
        return await self.run_trace(name)

    async def _restore_checkpoint(self, checkpoint: SessionCheckpoint) -> bool:
        if self._warm_restore:
            if (
                warm_phrases := await self.session.restore_checkpoint(checkpoint, warm=True)
            ) == checkpoint.phrases:
                return True
            await self.session.instance.replace_state(checkpoint.app_state)
        actual_phrases = await self.session.restore_checkpoint(checkpoint)
        self._warm_restore = self._warm_restore and warm_phrases == actual_phrases
        if actual_phrases and self._allow_partial_match:
            return 2 * len(actual_phrases) > len(checkpoint.phrases) and set(actual_phrases) <= set(
                checkpoint.phrases
            )
        return actual_phrases == checkpoint.phrases

    async def prepare_branch(self, parent: str | None) -> Failure | None:
        """Navigate to `parent` and save its checkpoint, before the caller acts on the page."""
        if failure := await self.navigate_to_trace(parent):
            return failure
        await self.save_checkpoint()
        self.invalidate_position()
        return None

    async def run_trace(self, name: str) -> Failure | None:
        """Navigate to the parent of the trace `name`, and replay the trace."""
        lineage = self._app.get_lineage(name)
        if failure := await self.prepare_branch(lineage[-1].parent):
            return failure
        inputs = get_inputs(lineage, self.variant)
        self.snapshots, trace, ignored_phrases = [], lineage[-1], self._get_ignored_phrases(name)
        async with limit_replay_duration(self.session.tab.cpu_probes):
            failure = await replay_trace(
                self.session, trace, inputs, self.variant, ignored_phrases, snapshots=self.snapshots
            )
        if not failure:
            self._position = name
        return failure

    async def save_checkpoint(self) -> None:
        """Save a checkpoint of the current position, unless one exists."""
        if self.checkpoints is not None and self._position not in self.checkpoints:
            self.checkpoints[self._position] = await self.session.create_checkpoint()

    async def confirm_trace(self, name: str) -> Failure | None:
        """Run the trace `name`. If it fails after a restore, replay its complete lineage."""
        try:
            failure = await self.run_trace(name)
        except CrashError:
            if not self._warm_restore:
                raise
            # Replacing /state under a running server may have crashed it; retry with a restart.
            self._warm_restore = False
            await self.restart_app()
            failure = await self.run_trace(name)
        if failure and self.used_checkpoint:
            checkpoints, self.checkpoints = self.checkpoints, None
            await self.restart_app()
            failure = await self.run_trace(name)
            self.checkpoints = checkpoints
            self._warm_restore = self._warm_restore and bool(failure)
        return failure
