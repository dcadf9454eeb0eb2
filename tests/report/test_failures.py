"""Scripted episodes for each failure cause, run in a real browser and then reported."""

import json

import pytest

from pd_gym.browser.locators import find_node
from pd_gym.policies.baselines.oracle import build_tool_call, generate_edit_calls
from pd_gym.report.analysis.failures import EpisodeDiagnosis
from pd_gym.rollout.workers.episode_runner import EpisodeRunner
from pd_gym.spec import catalog
from pd_gym.spec.run import Job
from pd_gym.spec.trace import Locator
from tests.engine_support import get_app_digests, run_job
from tests.replay.pantry import MASKED_LINES, apply_replacements

from .synthetic_runs import PersistentEventLog, create_run_directory

pytestmark = pytest.mark.integration

ADD_ACTIONS = [("type", "textbox", "Item", "Figs"), ("click", "button", "Add", "")]
TICK_ACTIONS = [*ADD_ACTIONS, ("click", "checkbox", "Bought", "")]
BUTTON_ACTIONS = [("click", "button", name, "") for name in ("Raise", "Remove", "Suggest", "Help")]
ORDER_REPLACEMENT = ("items.append(", "items.insert(0, ")


class ReferenceScriptPolicy:
    """A policy that acts on the reference, then submits the gold files with `replacements`."""

    def __init__(self, actions, replacements):
        self.actions, self.replacements = actions, replacements

    async def play(self, episode):
        await episode.step(build_tool_call("browser", target="reference"))
        for action, role, name, text in self.actions:
            ref = find_node(
                episode.tool_handler.reference.snapshot.nodes, Locator(role=role, name=name)
            ).ref
            step = build_tool_call(
                "browser", target="reference", action=action, ref=f"e{ref}", text=text
            )
            assert not (await episode.step(step)).error
        grader = episode.grader
        for action in generate_edit_calls(
            grader.initial_files, apply_replacements(grader.gold_files, *self.replacements)
        ):
            assert not (await episode.step(action)).error


def run_and_diagnose(path, task, actions, *replacements):
    family = catalog.get_task(task).family
    run_directory, job = (
        create_run_directory(path, apps=get_app_digests(["pantry"]), family=family),
        Job(task=task),
    )
    runner = EpisodeRunner("script", ReferenceScriptPolicy(actions, replacements), False)
    run_directory.append_record(
        record := run_job(runner, job, PersistentEventLog(run_directory, job)).record
    )
    assert not record.error
    return EpisodeDiagnosis.from_episode(
        record, run_directory.transcript(job).turns, catalog.get_app("pantry").traces
    )


@pytest.mark.parametrize(
    ("target", "actions", "replacement", "causes"),
    [
        (
            "tick",
            ADD_ACTIONS,
            (MASKED_LINES["tick"], "items[at] = items[at]"),
            {"tick": "never_observed"},
        ),
        ("tick", TICK_ACTIONS, (MASKED_LINES["tick"], "pass"), {"tick": "not_built"}),
        (
            "tick",
            TICK_ACTIONS,
            (MASKED_LINES["tick"], "items[0]['bought'] = True"),
            {"tick": "wrong_result"},
        ),
        ("add", ADD_ACTIONS, ORDER_REPLACEMENT, {"add": "wrong_result"}),
        ("add", ADD_ACTIONS, ("Item saved", "Got it"), {"add": "wrong_form"}),
        ("add", ADD_ACTIONS, ('"name": name,', '"name": name.upper(),'), {"add": "wrong_form"}),
        ("add", ADD_ACTIONS, ('"Bread"', '""'), {"suggest": "broke_other"}),
    ],
)
def test_repair_failure_is_classified(pantry, tmp_path, target, actions, replacement, causes):
    diagnosis = run_and_diagnose(tmp_path, f"pantry.{target}", actions, replacement)
    assert diagnosis.causes == causes
    assert diagnosis.explored_fraction == (causes.get(target) != "never_observed")


def test_rebuild_failures_are_classified_and_reported(pantry, tmp_path, command):
    replacements = [
        ('<a href="/export">Export</a>', ""),
        (MASKED_LINES["tick"], "pass"),
        ('"/help"', '"/faq"'),
        (">Suggest<", ">Suggestion<"),
    ]
    diagnosis = run_and_diagnose(
        tmp_path, "pantry.rebuild", TICK_ACTIONS + BUTTON_ACTIONS, *replacements
    )
    assert diagnosis.causes == {
        "export": "never_observed",
        "tick": "not_built",
        "help": "wrong_result",
        "suggest": "wrong_form",
    }
    summary = json.loads(command("report", tmp_path, "--json"))
    fractions = dict.fromkeys(diagnosis.causes.values(), 1 / 4) | {"broke_other": 0}
    expected = {"episodes": 1, "explored": 6 / 7, "failed": 4, "causes": fractions}
    assert summary["failures"]["all"] == expected
    assert summary["overall"]["workflows"] == 0
    for output in (command("report", tmp_path), (tmp_path / "report.html").read_text()):
        assert "Why behaviors failed" in output and "85.7%" in output and "By depth" not in output
