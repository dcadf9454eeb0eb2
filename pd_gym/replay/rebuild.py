"""Grades a rebuild: replays every trace, in one replay for each leaf."""

import asyncio
import contextvars
import functools

from pd_gym.errors import CrashError
from pd_gym.grading.retry import AttributedFailure, ReplayLimiter, RetryPolicy
from pd_gym.replay import visual_similarity
from pd_gym.replay.grade import select_variant
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.replay.web_grader import WebGrader
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.install.rebuild_runtime import create_rebuild_app, load_scaffold
from pd_gym.session.factory import SessionFactory
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import PageState
from pd_gym.spec.rebuild import group_by_parent, iter_descendants
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task
from pd_gym.spec.trace import Trace
from pd_gym.spec.verdict import Failure, FailureCategory, Outcome, Reward, Stage, Verdict

MAX_CONCURRENT_REPLAYS = 4
"""For one submission."""
_PRESENCE_SIGNAL_KINDS = ("appeared", "value", "state", "notice", "download")


def _is_satisfied_before_steps(trace: Trace, navigator: TraceNavigator) -> bool:
    """Return whether `trace` has presence signals, and each held before its own step."""
    mismatches = [
        find_mismatch(signal, page_state)
        for step, page_state in zip(trace.steps, map(PageState, navigator.snapshots), strict=True)
        for signal in step.get_signals(navigator.variant)
        if step.action != "reload" and signal.kind in _PRESENCE_SIGNAL_KINDS and signal.least
    ]
    return bool(mismatches) and not any(mismatches)


class RebuildGrader(WebGrader):
    def __init__(
        self,
        session_factory: SessionFactory,
        retry_policy: RetryPolicy,
        reference_app: InstalledApp,
        task: Task,
    ) -> None:
        rebuild_app = create_rebuild_app(reference_app)
        super().__init__(
            session_factory, retry_policy, task, reference_app, rebuild_app, load_scaffold()
        )
        self.children = group_by_parent(reference_app.app.traces)
        self._static_on_reference: dict[tuple[str, int], bool] = {}

    async def check_static_page(self, name: str, navigator: TraceNavigator) -> Failure | None:
        """Fail the trace `name`, which just passed, if the page showed its results all along."""
        trace, key = self.reference_app.app.traces[name], (name, navigator.variant)
        if not _is_satisfied_before_steps(trace, navigator):
            return None
        if key not in self._static_on_reference:
            async with self.session_factory.open_pooled_session(self.reference_app) as session:
                reference_navigator = TraceNavigator(
                    session, self.reference_app.source, navigator.variant
                )
                if failure := await reference_navigator.run_trace(name):
                    raise CrashError(f"the reference failed at {failure.trace}: {failure.reason}")
                self._static_on_reference[key] = _is_satisfied_before_steps(
                    trace, reference_navigator
                )
        if self._static_on_reference[key]:
            return None
        return Failure(trace=name, reason="all that should appear was there before the action")

    async def grade_submission(self, tree: FileTree, seed: int, reward: Reward) -> Verdict:
        variant = select_variant(self.task, seed)
        grading_run = _RebuildGradingRun(
            self, self.filter_submission(tree), variant, bool(reward.visual)
        )
        await grading_run.grade_all_traces()
        if grading_run.ungraded_reason:
            return self.create_verdict_without_replay("ungraded", grading_run.ungraded_reason)
        verdict = self._build_verdict(reward, grading_run.passed, grading_run.failures)
        return await visual_similarity.apply_visual_score(
            self, verdict, reward, variant, grading_run.image_features
        )

    def _build_verdict(
        self, reward: Reward, passed: set[str | None], failures: dict[str, Failure]
    ) -> Verdict:
        names = [name for name, _ in iter_descendants(self.children)]
        stages = tuple(
            Stage(
                trace=name,
                role="target",
                result="pass" if name in passed else "fail" if name in failures else "not_run",
                failure=failures.get(name),
            )
            for name in names
        )
        leaves = [name for name in names if not self.children[name]]
        chain, workflows = (
            len(passed.intersection(group)) / len(group) for group in (names, leaves)
        )
        outcome: Outcome = "pass" if chain == 1 else "fail"
        return Verdict(
            outcome=outcome,
            reward=reward.compute_value(self.task, outcome, chain),
            chain=chain,
            workflows=workflows,
            stages=stages,
            failure=next((stage.failure for stage in stages if stage.failure), None),
        )


class _RebuildGradingRun:
    """One grading. A replay continues with a stage's first child, and starts one for each other.

    So one replay decides each stage, and none starts under a stage that has failed. The trace
    name None denotes loading the first page.
    """

    def __init__(
        self, grader: RebuildGrader, tree: FileTree, variant: int, screenshots_enabled: bool
    ) -> None:
        self._grader = grader
        self._tree = tree
        self._variant = variant
        self._screenshots_enabled = screenshots_enabled
        self._limiter = ReplayLimiter(MAX_CONCURRENT_REPLAYS)
        self._task_group = asyncio.TaskGroup()
        self._context = contextvars.copy_context()
        """Copied here, since a replay that starts others may use an isolated browser."""
        self.passed: set[str | None] = set()
        self.failures: dict[str, Failure] = {}
        self.image_features: dict[str, visual_similarity.ImageFeatures] = {}
        self.ungraded_reason = ""
        """An infrastructure error, which makes the complete submission `ungraded`."""

    async def grade_all_traces(self) -> None:
        try:
            async with self._task_group:
                self._start_branch(None)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    def _start_branch(self, first_trace: str | None) -> None:
        branch = [first_trace]
        while children := self._grader.children[branch[-1]]:
            branch.append(children[0])
        self._task_group.create_task(self._grade_branch(branch), context=self._context.copy())

    async def _grade_branch(self, branch: list[str | None]) -> None:
        def get_pending_trace() -> str | None:
            return next((name for name in branch if name not in self.passed), branch[-1])

        async def run_control(start_only: bool) -> bool:
            if start_only:
                return await self._grader.check_gold_startup()
            async with self._grader.open_grading_session(self._screenshots_enabled) as session:
                navigator = TraceNavigator(session, self._grader.gold_files, self._variant)
                return not await navigator.navigate_to_trace(get_pending_trace())

        failure = await self._grader.retry_policy.run_with_retries(
            functools.partial(self._replay_branch, branch), run_control, self._limiter
        )
        name = get_pending_trace()
        if isinstance(failure, AttributedFailure):
            if failure.outcome == "ungraded":
                self.ungraded_reason = self.ungraded_reason or failure.reason
            symptom: FailureCategory = "result" if name else "absent"
            failure = Failure(trace=name or "", reason=failure.reason, symptom=symptom)
        if failure is None or name in self.passed:
            return
        if failure.trace != (name or ""):
            reason = f"{failure.trace} passed in another replay, but not in this: {failure.reason}"
            failure = Failure(trace=name or "", reason=reason)
        for blocked_trace in [name] if name else self._grader.children[None]:
            self.failures[blocked_trace] = failure.model_copy(update={"trace": blocked_trace})

    async def _replay_branch(self, branch: list[str | None]) -> Failure | None:
        if self.ungraded_reason:
            return None
        async with self._grader.open_grading_session(self._screenshots_enabled) as session:
            navigator = TraceNavigator(session, self._tree, self._variant)
            for name in branch:
                if failure := await navigator.navigate_to_trace(name):
                    return failure
                if name not in self.passed:
                    if name and (failure := await self._grader.check_static_page(name, navigator)):
                        return failure
                    if self._screenshots_enabled and name:
                        self.image_features[name] = await visual_similarity.capture_features(
                            session.tab
                        )
                    self.passed.add(name)
                    for child in self._grader.children[name][1:]:
                        self._start_branch(child)
        return None
