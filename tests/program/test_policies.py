"""Programs under the policies, `eval`, `report` and `export`."""

import itertools
import json

import pytest

from pd_gym.cli import report
from pd_gym.policies import registry
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.sync_engine import get_default_engine
from tests.cli.test_commands import run_cli
from tests.engine_support import run_coroutine
from tests.gym.agent import SUBMIT_ACTION
from tests.policies.model_server import build_completion
from tests.program.support import TALLY_SOURCE, build_script_submission

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("tally")]


@pytest.mark.parametrize(("policy", "reward"), [("oracle", 1), ("noop", 0), ("random", 0)])
def test_baseline_policy_gets_expected_reward(policy, reward):
    episode, observation_texts = (
        get_default_engine().open_episode("tally.program").async_episode,
        [],
    )

    async def record_text(_, observation):
        observation_texts.append(observation.text)

    episode.step_listeners.append(record_text)
    run_coroutine(registry.BASELINE_POLICIES[policy]().play(episode))
    assert episode.verdict.reward == reward
    assert not [text for text in observation_texts if "unknown tool" in text or "broke off" in text]


def test_eval_report_and_export_accept_program_tasks(model, tmp_path, capsys):
    def build_solution(source):
        files = build_script_submission("tally", source).items()
        writes = [
            build_tool_call("write", path=path, content=content.decode()) for path, content in files
        ]
        return build_completion(
            *writes, build_tool_call("run", target="both", input="a b"), SUBMIT_ACTION
        )

    responses = itertools.cycle(
        [build_solution(TALLY_SOURCE), build_solution(TALLY_SOURCE.replace("exit(2)", "exit(1)"))]
    )
    model.response_factory = lambda _: next(responses)
    output_directory = tmp_path / "run"
    policy = ("--policy", "openai:tiny", "--base-url", model.url, "--samples", 2, "--workers", 1)
    run_cli("eval", *policy, "--kind", "program", "--app", "tally", "--out", output_directory)
    records = map(json.loads, (output_directory / "episodes.jsonl").read_text().splitlines())
    assert sorted(record["reward"] for record in records) == [0.9, 1]
    request = model.requests[0]
    assert "command-line program" in request["messages"][0]["content"]
    assert "run" in [tool["function"]["name"] for tool in request["tools"]]
    report.report_runs([output_directory])
    assert "tally" in capsys.readouterr().out
    assert "current is alike" in (output_directory / "report.html").read_text()
    for export_format in ("trl", "openai", "preference"):
        report.export_run(output_directory, export_format, tmp_path / "rows.jsonl")
        assert len((tmp_path / "rows.jsonl").read_text().splitlines()) == 1
