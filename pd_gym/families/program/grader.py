"""Grading of a program: the fraction of the hidden cases that pass."""

import asyncio
from collections.abc import Mapping

from pd_gym.errors import CrashError
from pd_gym.families.program.animation import RESEED_INTERVAL_SECONDS
from pd_gym.families.program.executor import ProgramExecutor, build_program, distribute_cases
from pd_gym.families.program.gold import build_gold_files
from pd_gym.families.program.recorder import ensure_recording, require_min_cases
from pd_gym.families.program.reference import ReferenceProgram, unpack_reference
from pd_gym.families.program.result import ProgramResult, describe_difference
from pd_gym.grading.grader import Grader
from pd_gym.grading.retry import RetryPolicy
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.spec.program import Program
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.verdict import Failure, Outcome, Reward, Stage, Verdict

_MAX_ANIMATION_SAMPLES = 3
"""An animation sample may be an outlier, so it is retaken. A large difference gets only 2."""


async def check_cases(
    reference: ReferenceProgram,
    built_files: FileTree,
    expected: Mapping[str, ProgramResult],
    differences: dict[str, str],
) -> dict[str, str]:
    """Store in `differences` how each case differs from `expected`; "" if it passes.

    Return the error message of each case that crashed or timed out.
    """
    cases, crashes = {name: reference.program.cases[name] for name in expected}, dict[str, str]()
    sample_counts = dict.fromkeys(cases, 0)

    async def check_case(executor: ProgramExecutor, name: str) -> None:
        actual, expected_result = await executor.run_case(cases[name]), expected[name]
        if actual.ending == "timeout":
            raise CrashError("it took too long")
        sample_counts[name] += 1
        difference = describe_difference(expected_result, actual)
        max_samples = (
            2
            if describe_difference(expected_result, actual, tolerance_factor=1.5)
            else _MAX_ANIMATION_SAMPLES
        )
        if not (
            difference
            and actual.is_animated
            and expected_result.is_animated
            and sample_counts[name] < max_samples
        ):
            differences[name] = difference

    while pending_cases := {
        name: case
        for name, case in cases.items()
        if name not in differences and name not in crashes
    }:
        await asyncio.sleep(RESEED_INTERVAL_SECONDS if any(sample_counts.values()) else 0)
        crashes |= await distribute_cases(reference, built_files, pending_cases, check_case)
    return crashes


class ProgramGrader(Grader):
    def __init__(self, retry_policy: RetryPolicy, program: Program, sandbox: str) -> None:
        """Download and record the reference if it is not cached. This blocks."""
        reference = self.reference_program = unpack_reference(program, sandbox)
        recording = self.recording = ensure_recording(reference)
        require_min_cases(reference, recording)
        initial_files = reference.docs | (
            {"docs/help.txt": recording.help.encode()} if recording.help else {}
        )
        workspace_spec = WorkspaceSpec(
            sandbox,
            reference.runtime,
            editable_patterns=("*", "!/docs/**", "!/build/**"),
            generated_directories=("build",),
            environment={"NODE_OPTIONS": "", **reference.env},
        )
        super().__init__(
            workspace_spec, program.task, initial_files, initial_files | build_gold_files(reference)
        )
        self._retry_policy = retry_policy

    async def grade_submission(self, tree: FileTree, seed: int, reward: Reward) -> Verdict:
        """Grade `tree`. Only the cases that crashed are retried, and a crash fails only those."""
        tree, expected = self.filter_submission(tree), self.recording.expected
        built_files: FileTree = {}
        differences: dict[str, str] = {}
        crashes: dict[str, str] = {}

        async def run_attempt() -> None:
            nonlocal built_files
            built_files = built_files or await build_program(self.reference_program, tree)
            remaining = {
                name: result for name, result in expected.items() if name not in differences
            }
            crashes.update(
                await check_cases(self.reference_program, built_files, remaining, differences)
            )
            if len(differences) < len(expected):
                raise CrashError(
                    next(reason for name, reason in crashes.items() if name not in differences)
                )

        async def run_control(start_only: bool) -> bool:
            files = await build_program(self.reference_program, self.gold_files)
            control_differences: dict[str, str] = {}
            names = [] if start_only else [name for name in expected if name not in differences][:3]
            control_crashes = await check_cases(
                self.reference_program,
                files,
                {name: expected[name] for name in names},
                control_differences,
            )
            return not control_crashes and not any(control_differences.values())

        attributed_failure = await self._retry_policy.run_with_retries(run_attempt, run_control)
        if attributed_failure and (attributed_failure.outcome == "ungraded" or not built_files):
            return self.create_verdict_without_replay(
                attributed_failure.outcome, attributed_failure.reason
            )
        default_reason = attributed_failure.reason if attributed_failure else ""
        reasons = {
            name: differences.get(name, crashes.get(name, default_reason)) for name in expected
        }
        return self._build_verdict(reasons, reward)

    def _build_verdict(self, reasons: dict[str, str], reward: Reward) -> Verdict:
        failures = [
            Failure(trace=name, reason=reason) for name, reason in reasons.items() if reason
        ]
        outcome: Outcome = "fail" if failures else "pass"
        chain = (len(reasons) - len(failures)) / len(reasons)
        stages = (
            Stage(trace=name, role="target", result="fail" if reason else "pass")
            for name, reason in reasons.items()
        )
        return Verdict(
            outcome=outcome,
            reward=reward.compute_value(self.task, outcome, chain),
            chain=chain,
            stages=tuple(stages),
            failure=failures[0] if failures else None,
        )
