"""Measures the cases of one app on pd_gym and on each baseline."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence, Set

from playwright.sync_api import Playwright

from benchmark import playwright_runner
from benchmark.baseline_server import BaselineServer
from benchmark.browsergym_peer import BrowserGymClient
from benchmark.cases import BenchmarkCase, grade_files
from benchmark.pd_gym_runner import PdGymRunner
from benchmark.timing import TimingSamples, read_system_cpu_seconds
from pd_gym.pipeline.audit.edits import apply_edits
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.spec import catalog
from pd_gym.spec.verdict import Reward
from pd_gym.sync_engine import get_default_engine

_DEFAULT_CONFIG_STEP_COUNT = 4
_EDIT_REPEAT_COUNT = 2
_MAX_BASELINE_ATTEMPTS = 3
EPISODE_ROWS = {"step", "step_screenshot", "reset", "edit", "episodes_per_cpu"}
"""The rows that are measured together, in complete episodes."""
ESTIMATED_ROWS = {"grade_default", "grade_all_guards"}
"""The rows whose baseline is extrapolated from a sample of guard leaves."""


@dataclasses.dataclass
class BenchmarkMeasurements:
    samples: TimingSamples = dataclasses.field(default_factory=TimingSamples)
    observation_texts: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """Observations, by format."""


def _wait_until_cpu_idle() -> None:
    """Wait for background work, so that it is charged to the side that started it."""
    for _ in range(50):
        before = read_system_cpu_seconds()
        time.sleep(0.2)
        if read_system_cpu_seconds() - before < 0.05:
            return


def measure_pd_gym(
    installed_app: InstalledApp, cases: Sequence[BenchmarkCase], rounds: int, rows: Set[str]
) -> BenchmarkMeasurements:
    result = (
        _measure_episodes(installed_app, cases, rounds)
        if rows & EPISODE_ROWS
        else BenchmarkMeasurements()
    )
    paper_reward = catalog.load_reward("paper")
    rewards = {
        "grade_pass": paper_reward,
        "grade_pass_published": paper_reward,
        "grade_default": Reward(),
        "grade_all_guards": Reward(all_guards=True),
        "grade_fail": Reward(),
    }
    grade_files(cases[0].task, installed_app.source, paper_reward)  # Start the browser.
    for name in [name for name in rewards if name in rows]:
        result.samples[name] = []  # Discard the samples of the episodes' submits.
        for case in [*cases] * rounds:
            files, expected_outcome = installed_app.source, "pass"
            if name == "grade_fail":
                if case.mistake is None:
                    continue
                files, expected_outcome = apply_edits(files, [case.mistake]), "fail"
            with result.samples.measure_duration(name):
                verdict = grade_files(case.task, files, rewards[name])
            if verdict.outcome != expected_outcome:
                raise SystemExit(f"{case.task.id}: expected {expected_outcome}, got {verdict}")
    _wait_until_cpu_idle()
    return result


def _measure_episodes(
    installed_app: InstalledApp, cases: Sequence[BenchmarkCase], rounds: int
) -> BenchmarkMeasurements:
    name, gold_files = installed_app.app.name, installed_app.source
    runner = PdGymRunner(name)
    screenshot_runner = PdGymRunner(name, screenshots=True)
    diff_runner = PdGymRunner(name, diffs=True)
    for _ in range(2):  # The first timed episode gets prewarmed instances, like later ones.
        PdGymRunner(name).run_episode(cases[-1].task, gold_files, "pass")
    _wait_until_cpu_idle()
    start_cpu_seconds = read_system_cpu_seconds()
    for case in [*cases] * rounds:
        runner.run_episode(case.task, gold_files, "pass")
    _wait_until_cpu_idle()
    cpu_seconds = read_system_cpu_seconds() - start_cpu_seconds
    runner.samples["episodes_per_cpu"].append(len(cases) * rounds / cpu_seconds)
    for variant_runner in (screenshot_runner, diff_runner):
        for case in cases:
            variant_runner.run_episode(case.task, gold_files, "pass")
    runner.samples["step_screenshot"] = screenshot_runner.samples["step"]
    texts = {"pages": runner.observation_texts, "diffs": diff_runner.observation_texts}
    return BenchmarkMeasurements(runner.samples, texts)


def estimate_guard_ms(case: BenchmarkCase, sampled_ms: float) -> float:
    """Scale the duration of `case.guard_tests` to all leaves by action count. 0 without tests."""
    sampled_action_count = sum(map(len, case.guard_tests))
    return sampled_ms * case.guard_action_count / sampled_action_count if case.guard_tests else 0


@dataclasses.dataclass
class BaselineRunner:
    playwright: Playwright
    installed_app: InstalledApp
    server: BaselineServer
    samples: TimingSamples = dataclasses.field(default_factory=TimingSamples)

    def measure_cases(
        self, cases: Sequence[BenchmarkCase], rows: Set[str], gym: BrowserGymClient
    ) -> BenchmarkMeasurements:
        if rows & EPISODE_ROWS:
            self._measure_episodes(cases, gym)
        for case in cases:
            if rows & {"grade_pass", *ESTIMATED_ROWS}:
                lineage_ms = self._measure_grade(case)
                self.samples["grade_pass"].append(lineage_ms)
            if rows & ESTIMATED_ROWS:
                total_ms = lineage_ms + estimate_guard_ms(case, self._measure_guard_tests(case))
                for name in ESTIMATED_ROWS:
                    self.samples[name].append(total_ms)
            if "grade_pass_published" in rows:
                duration_ms = self._measure_grade(
                    case, idle_seconds=playwright_runner.NETWORK_IDLE_SECONDS
                )
                self.samples["grade_pass_published"].append(duration_ms)
            if "grade_fail" in rows and case.mistake:
                self.samples["grade_fail"].append(self._measure_grade(case, is_passing=False))
        return BenchmarkMeasurements(self.samples, {"BrowserGym": gym.observation_texts})

    def _measure_with_retries(self, case: BenchmarkCase, run_attempt: Callable[[], bool]) -> float:
        """Return the milliseconds of the first correct attempt. Tests without sleeps are flaky."""
        for _ in range(_MAX_BASELINE_ATTEMPTS):
            with self.samples.measure_duration("flaky"):
                is_correct = run_attempt()
            if is_correct:
                return self.samples["flaky"].pop()
        raise SystemExit(f"{case.task.id}: {_MAX_BASELINE_ATTEMPTS} wrong verdicts from Playwright")

    def _measure_grade(
        self, case: BenchmarkCase, is_passing: bool = True, idle_seconds: float = 0
    ) -> float:
        gold_files = self.installed_app.source
        files = gold_files if is_passing else apply_edits(gold_files, [case.mistake])
        arguments = (self.playwright, self.server, files, case.lineage_test, idle_seconds)
        return self._measure_with_retries(
            case, lambda: playwright_runner.grade_tree(*arguments) == is_passing
        )

    def _measure_guard_tests(self, case: BenchmarkCase) -> float:
        """Return their total milliseconds, without the browser's launch, which the lineage pays."""

        def run_guard_test(test: playwright_runner.PlaywrightTest) -> bool:
            self.server.start_app(self.installed_app.source)
            return playwright_runner.run_test(browser, self.server, test)

        with playwright_runner.launch_browser(self.playwright) as browser:
            return sum(
                self._measure_with_retries(case, functools.partial(run_guard_test, test))
                for test in case.guard_tests
            )

    def _measure_episodes(self, cases: Sequence[BenchmarkCase], gym: BrowserGymClient) -> None:
        samples, server, gold_files = self.samples, self.server, self.installed_app.source
        masked_trees = [get_default_engine().get_grader(case.task).initial_files for case in cases]
        default_samples = TimingSamples()
        gym.reset_environment(server, gold_files, False, default_samples)
        gym.run_steps(server, cases[0].lineage_test[:_DEFAULT_CONFIG_STEP_COUNT], default_samples)
        gym.send_request("close_environment")
        samples["step_shipped"] = default_samples["step"]
        samples["reset_shipped"] = default_samples["reset"]

        _wait_until_cpu_idle()
        gym.observation_texts, gym.overhead_cpu_seconds = [], 0.0
        start_cpu_seconds = read_system_cpu_seconds()
        for case, masked_files in zip(cases, masked_trees, strict=True):
            gym.reset_environment(server, gold_files, True, samples)
            gym.run_steps(server, case.lineage_test, samples)
            gym.send_request("clear_storage")
            server.start_app(masked_files)
            server.wait_until_ready()
            gym.send_request("execute_action", f"goto({server.url!r})")
            server.restart_app(gold_files)
            gym.send_request("execute_action", f"goto({server.url!r})")
            gym.run_steps(server, case.lineage_test, samples)
            gym.send_request("close_environment")
            self._measure_grade(case)
        _wait_until_cpu_idle()
        cpu_seconds = read_system_cpu_seconds() - start_cpu_seconds - gym.overhead_cpu_seconds
        samples["episodes_per_cpu"].append(len(cases) / cpu_seconds)
        samples["step_screenshot"] = samples["step"]

        with playwright_runner.launch_browser(self.playwright) as browser:
            for masked_files in masked_trees * _EDIT_REPEAT_COUNT:
                playwright_runner.measure_edit(browser, server, masked_files, gold_files, samples)
