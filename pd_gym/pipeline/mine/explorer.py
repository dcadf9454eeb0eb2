"""The model-driven explorer. Each round plans goals, collects routes and relabels them."""

import asyncio
from typing import Annotated

from pydantic import Field

from pd_gym.episode.tools import pagination
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.errors import suggest_nearest_name
from pd_gym.pipeline.mine import PROMPTS_DIRECTORY
from pd_gym.pipeline.mine.collect import collect_route
from pd_gym.pipeline.mine.relabel import relabel_route
from pd_gym.pipeline.mine.validation import RouteValidator
from pd_gym.pipeline.model_client import (
    ModelClient,
    build_inline_array_schema,
    render_prompt,
)
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS, RejectedError
from pd_gym.spec.serialization import FrozenModel

MAX_CONSECUTIVE_FAILED_ROUNDS = 3
"""The search ends after this many rounds in a row that save no trace."""
_MAX_GOALS_PER_ROUND = 8
_MAX_PROMPT_PAGE_COUNT = 4
"""The planning prompt has the first page, and the last pages of this many traces."""
_MAX_PROMPT_REJECTION_COUNT = 40


class ExplorationGoal(FrozenModel):
    goal: str = Field(min_length=1, description="What a user does, in a sentence.")
    parent: str | None = Field(default=None, description="The recorded behaviour it follows.")


class PlanCall(ToolArguments):
    """Give the goals of this round, or none if nothing is left to find."""

    tool_name = "plan"

    goals: Annotated[list[ExplorationGoal], build_inline_array_schema(ExplorationGoal)]


class ModelExplorer:
    def __init__(
        self, model_client: ModelClient, validator: RouteValidator, progress: ProgressTracker
    ) -> None:
        self._model_client = model_client
        self._validator = validator
        self._recorder = validator.recorder
        self._app = validator.app
        self._progress = progress
        self._rejections: list[tuple[str, RejectedError]] = []

    async def explore_app(self, worker_count: int) -> None:
        await self._validator.trace_coverage.measure_all_traces(self._progress)
        failed_round_count = 0
        while (
            failed_round_count < MAX_CONSECUTIVE_FAILED_ROUNDS
            and self._validator.has_remaining_budget
        ):
            previous_accepted_count = self._progress.accepted_count
            try:
                goals = (await self._plan_goals())[:_MAX_GOALS_PER_ROUND]
            except RejectedError as rejection:
                self._progress.increase_total(1)
                self._record_rejection("a plan", rejection)
            else:
                if not goals:
                    return
                await asyncio.gather(*(self._run_worker(goals) for _ in range(worker_count)))
            failed_round_count = (
                0
                if self._progress.accepted_count > previous_accepted_count
                else failed_round_count + 1
            )

    def _record_rejection(self, goal: str, rejection: RejectedError) -> None:
        self._rejections.append((goal, rejection))
        self._progress.record_rejection(goal, rejection)

    async def _plan_goals(self) -> list[ExplorationGoal]:
        trace_names = [name for name in self._validator.trace_coverage.covered_lines if name]
        source = self._rank_source_files()
        included_files = self._model_client.select_texts_within_limit(source)
        prompt = render_prompt(
            PROMPTS_DIRECTORY / "plan.txt",
            manifest=self._app.manifest,
            most=_MAX_GOALS_PER_ROUND,
            source=included_files,
            unshown=[path for path in source if path not in included_files][:200],
            traces=[self._app.traces[name] for name in trace_names],
            pages=await self._capture_pages([None, *trace_names[-_MAX_PROMPT_PAGE_COUNT:]]),
            rejections=self._rejections[-_MAX_PROMPT_REJECTION_COUNT:],
        )
        return (await self._model_client.request_tool_call(prompt, PlanCall)).goals

    def _rank_source_files(self) -> dict[str, str]:
        """Return the source files: partly covered ones first, by ascending coverage."""
        coverage = self._validator.trace_coverage
        covered_lines = coverage.get_all_covered_lines()
        covered_paths = {path for path, _ in covered_lines}
        texts = {
            path: text for path, text in coverage.collector.source_texts.items() if text.strip()
        }

        def compute_rank(path: str) -> tuple[bool, float]:
            line_count = texts[path].count("\n") + 1
            return path not in covered_paths, sum(
                (path, n + 1) in covered_lines for n in range(line_count)
            ) / line_count

        return {path: texts[path] for path in sorted(texts, key=compute_rank)}

    async def _capture_pages(self, names: list[str | None]) -> dict[str | None, str]:
        pages = {}
        async with self._recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            navigator = self._recorder.create_reference_navigator(session, 0)
            for name in names:
                if not await navigator.navigate_to_trace(name):
                    pages[name] = pagination.format_page(session.tab.snapshot.render_lines(), 1)
        return pages

    async def _run_worker(self, goals: list[ExplorationGoal]) -> None:
        while goals and self._validator.has_remaining_budget:
            goal = goals.pop(0)
            self._progress.increase_total(1)
            try:
                self._progress.record_acceptance(
                    await self._explore_goal(goal.goal, goal.parent or None)
                )
            except RejectedError as rejection:
                self._record_rejection(" ".join(goal.goal.split()), rejection)

    async def _explore_goal(self, goal: str, parent: str | None) -> str:
        validator, installed_app = self._validator, self._recorder.installed_app
        if parent not in validator.trace_coverage.covered_lines:
            hint = suggest_nearest_name(
                parent, filter(None, validator.trace_coverage.covered_lines)
            )
            raise RejectedError("its parent is not a recorded behaviour", f"{parent!r}; {hint}")
        # A separate session keeps the model's exploration out of the parent's coverage.
        route = await collect_route(self._model_client, self._recorder, goal, parent)
        async with self._recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            navigator = validator.trace_coverage.create_navigator(session)
            attempt = await validator.attempt_route(navigator, route)
            route = await relabel_route(self._model_client, installed_app, route, attempt)
            trace = await validator.validate_and_save_route(
                navigator, route, attempt, self._model_client.origin
            )
        return " > ".join(self._app.get_lineage_names(trace.name))
