"""Grades a repair: replays its lineage and its guards, and builds the verdict."""

import asyncio
import functools
import random
from collections.abc import Sequence, Set

from pd_gym.errors import CrashError
from pd_gym.grading.retry import AttributedFailure, ControlCrashError, RetryPolicy
from pd_gym.masking import spans
from pd_gym.replay import visual_similarity
from pd_gym.replay.guards.controls import GuardControls
from pd_gym.replay.guards.selection import GuardSelector
from pd_gym.replay.navigator import CheckpointsByTrace, TraceNavigator
from pd_gym.replay.web_grader import WebGrader
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.factory import SessionFactory
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Mask, Task
from pd_gym.spec.trace import VARIANT_COUNT
from pd_gym.spec.verdict import Failure, Outcome, Reward, Stage, Verdict


def select_variant(task: Task, seed: int) -> int:
    return random.Random(f"{task.id} {seed}").randrange(VARIANT_COUNT)


def get_ignored_phrases(masks: Sequence[Mask], stage: str) -> Set[str]:
    """Return the phrases that masks of other traces remove from the pages of `stage`."""
    return {phrase for mask in masks if mask.trace != stage for phrase in mask.hides}


class RepairGrader(WebGrader):
    def __init__(
        self,
        session_factory: SessionFactory,
        retry_policy: RetryPolicy,
        installed_app: InstalledApp,
        task: Task,
    ) -> None:
        masks = installed_app.app.get_masks(task)
        masked_files = spans.apply_masks(installed_app.source, masks)
        super().__init__(
            session_factory, retry_policy, task, installed_app, installed_app, masked_files
        )
        self._get_ignored_phrases = functools.cache(functools.partial(get_ignored_phrases, masks))
        self.guard_selector = GuardSelector(installed_app, task, masked_files)
        self.guard_controls = GuardControls(
            session_factory, installed_app, task, masked_files, self._get_ignored_phrases
        )

    def create_verdict_without_replay(self, outcome: Outcome, reason: str) -> Verdict:
        return self._build_verdict(Reward(), [], Failure(trace="", reason=reason), outcome)

    async def grade_submission(self, tree: FileTree, seed: int, reward: Reward) -> Verdict:
        variant, tree = select_variant(self.task, seed), self.filter_submission(tree)
        passed_traces: list[str] = []
        features: dict[str, visual_similarity.ImageFeatures] = {}

        async def replay_submission() -> Failure | None:
            passed_traces.clear()
            features.clear()
            return await self._replay_files(tree, variant, reward, passed_traces, features)

        async def run_control(start_only: bool) -> bool:
            if start_only:
                return await self.check_gold_startup()
            # If the last attempt crashed in a guard, the control replays the guards too.
            control_reward = reward.model_copy(
                update={"all_guards": self.task.lineage[-1] in passed_traces}
            )
            return not await self._replay_files(self.gold_files, variant, control_reward, [], {})

        failure = await self.retry_policy.run_with_retries(replay_submission, run_control)
        if isinstance(failure, AttributedFailure):
            if failure.outcome == "ungraded":
                return self.create_verdict_without_replay("ungraded", failure.reason)
            stage = next((name for name in self.task.lineage if name not in passed_traces), "")
            failure = Failure(trace=stage, reason=failure.reason)
        verdict = self._build_verdict(reward, passed_traces, failure, "fail" if failure else "pass")
        return await visual_similarity.apply_visual_score(self, verdict, reward, variant, features)

    async def _replay_files(
        self,
        tree: FileTree,
        variant: int,
        reward: Reward,
        passed_traces: list[str],
        features: dict[str, visual_similarity.ImageFeatures],
    ) -> Failure | None:
        """Replay the lineage and then the guards on `tree`, and return the first failure.

        Append each trace that passes to `passed_traces`. For a visual reward, store the image
        features of each stage in `features`.
        """
        candidates = self.guard_selector.candidates if reward.guards else []
        if tree == self.gold_files and not reward.all_guards:
            candidates = []  # None would be selected, so no checkpoint is needed.
        checkpoints: CheckpointsByTrace = {}
        traces = self.installed_app.app.traces
        branch_points = {traces[name].parent for name in candidates}
        async with self.open_grading_session(bool(reward.visual)) as session:
            navigator = TraceNavigator(
                session,
                tree,
                variant,
                get_ignored_phrases=self._get_ignored_phrases,
                warm_restore=True,
            )
            for name in self.task.lineage:
                parent = traces[name].parent
                navigator.checkpoints = checkpoints if parent in branch_points else None
                if failure := await navigator.run_trace(name):
                    return failure
                if reward.visual:
                    features[name] = await visual_similarity.capture_features(session.tab)
                passed_traces.append(name)
            if candidates and not reward.all_guards:
                candidates = await asyncio.to_thread(self.guard_selector.select_guards, tree)
            navigator.checkpoints = checkpoints
            return await self._replay_guards(navigator, candidates, passed_traces)

    async def _replay_guards(
        self, navigator: TraceNavigator, candidates: Sequence[str], passed_traces: list[str]
    ) -> Failure | None:
        """Return the first failure of a guard, and append each that passes to `passed_traces`.

        Raise ControlCrashError if no guard fails, but a candidate fails whose control crashed.
        """
        controls, variant = self.guard_controls, navigator.variant
        skipped_traces: set[str] = set()
        undecided_traces = []
        for name in candidates:
            control_result = controls.load_result(name, variant)
            parent = self.installed_app.app.traces[name].parent
            if control_result == "fails" or parent in skipped_traces:
                skipped_traces.add(name)
                continue
            error: Failure | CrashError | None
            try:
                error = await navigator.confirm_trace(name)
            except CrashError as crash:
                error = crash
            if error is None:
                passed_traces.append(name)
                continue
            if control_result is None:
                # A running submission could disturb the control, and so avoid the guard.
                await navigator.session.stop_app()
                control_result = await controls.run_control(name, variant)
            if control_result == "passes":
                if isinstance(error, CrashError):
                    raise error
                return error
            skipped_traces.add(name)
            if control_result == "crashed":
                undecided_traces.append(name)
            if isinstance(error, CrashError):
                await navigator.restart_app()
        if undecided_traces:
            raise ControlCrashError(
                f"{undecided_traces[0]} failed, and its control replay on the masked app crashed"
            )
        return None

    def _build_verdict(
        self,
        reward: Reward,
        passed_traces: Sequence[str],
        failure: Failure | None,
        outcome: Outcome,
    ) -> Verdict:
        task, failed_trace = self.task, failure.trace if failure else ""

        def build_stage(name: str) -> Stage:
            is_target, has_passed = name in task.targets, name in passed_traces
            return Stage(
                trace=name,
                role="target" if is_target else "bridge" if name in task.lineage else "guard",
                result="fail" if name == failed_trace else "pass" if has_passed else "not_run",
            )

        names = dict.fromkeys(filter(None, [*task.lineage, *passed_traces, failed_trace]))
        chain = sum(name in passed_traces for name in task.targets) / task.depth
        return Verdict(
            outcome=outcome,
            reward=reward.compute_value(task, outcome, chain),
            chain=chain,
            stages=tuple(map(build_stage, names)),
            failure=failure,
        )
