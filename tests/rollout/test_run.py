"""Runs on one shared private Ray cluster."""

import asyncio
import os
from pathlib import Path

import pytest

from pd_gym.episode.settings import Settings
from pd_gym.policies.baselines.oracle import generate_edit_calls
from pd_gym.policies.chat import Reply
from pd_gym.policies.openai.config import EndpointConfig, TokenPrices
from pd_gym.report.metrics.scores import Score
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.pool import Pool, group
from pd_gym.rollout.regrade import regrade_patches
from pd_gym.rollout.run import Run
from pd_gym.rollout.workers import cluster
from pd_gym.spec import catalog, serialization
from pd_gym.spec.curriculum import CurriculumState
from pd_gym.spec.run import AgentConfig, Usage
from pd_gym.spec.verdict import Reward
from tests.policies.model_server import NO_RESPONSE, build_completion
from tests.rollout.lamps import generate_gold_actions

pytestmark = pytest.mark.integration

STALL_TIMEOUT_SECONDS = 4
API_KEY = "key-of-the-test"
SUBMIT = {"name": "submit"}
VIEW = {"name": "view", "arguments": {"path": "."}}


@pytest.fixture(scope="module", autouse=True)
def shared_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", API_KEY)
        with cluster.start_private_cluster(2):
            yield


def create_chat_pool(model, workers=1, concurrency=None, **endpoint_options):
    agent = AgentConfig(policy="openai:tiny", reply_tokens=1000)
    endpoint_config = EndpointConfig(base_url=model.url, retries=1, backoff=0, **endpoint_options)
    return Pool(agent, server=endpoint_config, workers=workers, concurrency=concurrency)


@pytest.mark.parametrize(("policy", "outcome"), [("oracle", "pass"), ("random", "fail")])
def test_baseline_outcomes_on_smoke_suite(policy, outcome, tmp_path):
    tasks = catalog.tasks(suite="smoke")
    records = list(Run(tmp_path, Pool(policy, workers=1), tasks).play())
    assert {r.task: r.outcome for r in records} == {task.id: outcome for task in tasks}
    assert {r.privileged for r in records} == {policy == "oracle"}


def test_blocked_episode_does_not_delay_others_on_its_worker(lamps, model):
    gold_completion, blocked_statement = (
        build_completion(*generate_gold_actions(lamps[0]), SUBMIT),
        lamps[2].statement,
    )
    model.response_factory = lambda request: (
        NO_RESPONSE if request["messages"][1]["content"] == blocked_statement else gold_completion
    )
    jobs = [*group(lamps[2].id, 1), *group(lamps[0].id, 3, seed=7, number=1)]
    with create_chat_pool(model).started(["lamps"]) as pool:
        stream = pool.stream(jobs)
        rollouts = [next(stream) for _ in range(3)]
        stream.close()
    assert {(r.record.sample, r.record.seed, r.record.reward) for r in rollouts} == {
        (sample, 7, 1) for sample in range(3)
    }
    assert all(r.transcript.contexts[0][2].sampled and r.transcript.patch for r in rollouts)


def test_resume_retries_ungraded_and_regrade_calls_no_model(lamps, model, tmp_path):
    error_responses = {lamps[1].statement: (429, "slow down")}
    first_stage_edit = {"path": "index.html", "old": "function red() {\n"}
    first_stage_edit["new"] = (
        first_stage_edit["old"] + 'add("p", "The red lamp is on"), add("button", "Green");\n'
    )

    def create_response(request):
        completion = build_completion({"name": "edit", "arguments": first_stage_edit}, SUBMIT)
        return error_responses.get(request["messages"][1]["content"], completion)

    def summarize_outcomes(records):
        return sorted((r.depth, r.outcome, round(r.reward, 2)) for r in records)

    model.response_factory = create_response
    run = Run(tmp_path / "run", create_chat_pool(model), lamps)
    assert summarize_outcomes(run.play()) == [(1, "pass", 1), (2, "ungraded", 0), (3, "fail", 0)]
    assert len(model.requests) == 4
    error_responses.clear()
    assert summarize_outcomes(run.play()) == [(1, "pass", 1), (2, "fail", 0), (3, "fail", 0)]
    assert len(model.requests) == 5 and len(run.folder.records()) == 3

    regraded_directory = Folder(tmp_path / "again")
    regraded = regrade_patches(run.folder, regraded_directory, "chain", None, 2)
    assert summarize_outcomes(regraded) == [(1, "pass", 1), (2, "fail", 0.5), (3, "fail", 0.33)]
    assert len(model.requests) == 5
    assert all(
        regraded_directory.transcript(r) == run.folder.transcript(r)
        for r in regraded_directory.records()
    )


def test_rejected_api_key_pauses_run_and_is_not_saved(lamps, model, tmp_path):
    model.set_responses((401, f"the key {API_KEY} is wrong"))
    run = Run(tmp_path, create_chat_pool(model, concurrency=1), lamps)
    assert [record.outcome for record in run.play()] == ["ungraded"]
    assert "401" in run.stopped and model.authorization_headers == {f"Bearer {API_KEY}"}
    assert not any(API_KEY in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_max_cost_applies_across_workers_and_resumes(lamps, model, tmp_path):
    """Each request costs 0.1 and reserves 1."""
    model.set_responses(build_completion(VIEW))
    for max_cost, request_count in ((2.05, 11), (2.55, 16)):
        run = Run(
            tmp_path,
            create_chat_pool(model, workers=2, prices=TokenPrices(prompt=0, reply=1000)),
            lamps,
        )
        assert {record.outcome for record in run.play(max_cost=max_cost)} == {"ungraded"}
        assert len(model.requests) == request_count and "--max-cost" in run.stopped
        assert run.folder.read_total_cost() == pytest.approx(request_count / 10)


def test_curriculum_continues_after_resume(lamps, tmp_path):
    (tmp_path / "quick.toml").write_text("window = 2\n[staged]\nreview = 0")

    def start_run():
        pool = Pool("oracle", Settings(max_steps=4), workers=1, concurrency=1)
        return Run(
            tmp_path, pool, lamps, 2, limit=3, curriculum=str(tmp_path / "quick.toml")
        ).play()

    interrupted_run = start_run()
    assert [next(interrupted_run).depth for _ in range(3)] == [1, 1, 2]
    interrupted_run.close()
    assert [record.depth for record in start_run()] == [1, 1, 2, 2, 3, 3]
    assert serialization.load_model(CurriculumState, tmp_path / "curriculum.json").by_depth[2] == (
        1,
        1,
    )


class SlowGradingPolicy:
    """A policy that applies the gold patch and delays its grading past the stall timeout."""

    async def play(self, episode):
        grader, grade_submission = episode.grader, episode.grader.grade_submission

        async def grade_slowly(*arguments):
            await asyncio.sleep(STALL_TIMEOUT_SECONDS + 1)
            return await grade_submission(*arguments)

        for action in generate_edit_calls(grader.initial_files, grader.gold_files):
            await episode.step(action)
        grader.grade_submission = grade_slowly


def test_grading_longer_than_stall_timeout_keeps_worker_alive(lamps, tmp_path, monkeypatch):
    monkeypatch.setattr("pd_gym.rollout.pool.STALL_TIMEOUT_SECONDS", STALL_TIMEOUT_SECONDS)
    pool = Pool("tests.rollout.test_run:SlowGradingPolicy", workers=1)
    (record,) = Run(tmp_path, pool, lamps[:1]).play()
    assert (record.outcome, record.error) == ("pass", "")
    assert record.seconds > STALL_TIMEOUT_SECONDS


class ExitingPolicy:
    async def play(self, episode):
        if episode.task.depth == 2:
            os._exit(1)


def test_job_that_always_kills_its_worker_is_ungraded(lamps, tmp_path):
    pool = Pool("tests.rollout.test_run:ExitingPolicy", workers=1, concurrency=1)
    records = Run(tmp_path, pool, lamps).play()
    assert {r.depth: r.outcome for r in records} == {1: "fail", 2: "ungraded", 3: "fail"}


def test_resume_continues_interrupted_episodes_with_their_usage(lamps, model, tmp_path):
    """The first of 3 episodes repairs the app, and any later new episode would too."""
    gold_completion = build_completion(*generate_gold_actions(lamps[0]))
    outage = [(503, "unavailable")] * 2  # A request and its retry.
    model.set_responses(gold_completion, *outage, *(build_completion(VIEW), *outage) * 2)
    run = Run(tmp_path, create_chat_pool(model, concurrency=1), lamps[:1], samples=3)
    assert [record.outcome for record in run.play()] == ["ungraded"] * 3
    assert Score.from_records(load_started_episodes(run.folder)).success.mean is None

    interrupted_requests = model.requests[1::3]
    model.response_factory = lambda request: (
        build_completion(SUBMIT) if request["messages"][2:] else gold_completion
    )
    assert [record.usage.reply_tokens for record in run.play()] == [200] * 3
    assert model.requests[9:] == interrupted_requests
    assert Score.from_records(load_started_episodes(run.folder)).success.mean == 1 / 3


def exit_worker_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)


class ExitOnceModel:
    """A model whose worker dies at the second request. The system prompt is a marker path."""

    async def complete(self, messages, tools):
        marker = Path(messages[0]["content"])
        if messages[2:]:
            exit_worker_once(marker)
        action = SUBMIT if marker.exists() else VIEW
        return Reply(build_completion(action)["choices"][0]["message"], Usage())


def test_episode_continues_after_worker_loss(lamps, tmp_path):
    agent = AgentConfig(
        policy="tests.rollout.test_run:ExitOnceModel", prompt=str(tmp_path / "marker")
    )
    run = Run(tmp_path, Pool(agent, workers=1), lamps[:1])
    (record,) = run.play()
    assert [turn.action["name"] for turn in run.folder.transcript(record).turns] == [
        "view",
        "submit",
    ]
    assert run.folder.has_multiple_attempts(record) and not record.is_censored


class ExitOncePolicy:
    """A policy whose first attempt kills its worker. The reward's `about` is a marker path."""

    async def play(self, episode):
        exit_worker_once(Path(episode.settings.reward.about))


def test_restarted_custom_policy_is_censored(lamps, tmp_path):
    settings = Settings(reward=Reward(about=str(tmp_path / "marker")))
    pool = Pool("tests.rollout.test_run:ExitOncePolicy", settings, workers=1)
    (record,) = Run(tmp_path, pool, lamps[:1]).play()
    assert record.outcome == "fail" and record.is_censored
