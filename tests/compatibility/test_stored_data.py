"""Files that release 0.1.0 wrote still load, and give the same results."""

import json
import tomllib
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from typer.testing import CliRunner

import pd_gym
from pd_gym.cli import cli
from pd_gym.curriculum.teacher import Teacher
from pd_gym.rollout.folder import Folder
from pd_gym.spec import catalog
from pd_gym.spec.app import AppManifest
from pd_gym.spec.curriculum import Curriculum, CurriculumState
from pd_gym.spec.program import CaseList, ProgramManifest
from pd_gym.spec.run import Charge, Event, Plan, Record
from pd_gym.spec.task import Mask, Suite, TaskList
from pd_gym.spec.trace import RouteScript, Trace
from pd_gym.spec.verdict import Reward
from tests.policies.model_server import model

from .release_fixtures import EXPECTED, FIXTURE_DIRECTORY, hash_text, project_fields

__all__ = ["model"]

pytestmark = pytest.mark.usefixtures("release_directory")

MODELS_BY_PATTERN = {
    "apps/*/app.toml": AppManifest,
    "apps/*/script.toml": RouteScript,
    "apps/*/traces/*.json": Trace,
    "apps/*/masks/*.json": Mask,
    "apps/*/tasks.json": TaskList,
    "apps/*/program.toml": ProgramManifest,
    "apps/*/cases.toml": CaseList,
    "presets/suite.toml": Suite,
    "presets/reward.toml": Reward,
    "presets/curriculum.toml": Curriculum,
    "**/curriculum*.json": CurriculumState,
    "runs/*/run.json": Plan,
    "runs/*/episodes.jsonl": Record,
    "runs/*/charges.jsonl": Charge,
    "runs/*/episodes/*.jsonl": Event,
}


def read_documents(path):
    text = path.read_text()
    if path.suffix == ".toml":
        return [tomllib.loads(text)]
    return list(map(json.loads, text.splitlines() if path.suffix == ".jsonl" else [text]))


def invoke_cli(command):
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(("pattern", "stored_model"), MODELS_BY_PATTERN.items())
def test_file_loads_with_every_field(pattern, stored_model):
    adapter = TypeAdapter(stored_model)
    documents = [item for path in FIXTURE_DIRECTORY.glob(pattern) for item in read_documents(path)]
    assert documents
    for document in documents:
        if stored_model is ProgramManifest:  # Loading splits each command line into arguments.
            expected = document | {"help": [line.split() for line in document["help"]]}
        else:
            expected = document
        actual = adapter.dump_python(adapter.validate_python(document), mode="json")
        assert project_fields(actual, expected) == expected


def test_digests_are_unchanged():
    actual = {name: catalog.get_task_source(name).digest for name in ("plants", "tac")}
    assert actual == EXPECTED["digests"]


def test_task_ids_and_statements_are_unchanged():
    tasks = [
        *pd_gym.list_tasks(["plants"]),
        *pd_gym.list_tasks(["plants"], kind="rebuild"),
        *pd_gym.list_tasks(["tac"], kind="program"),
    ]
    assert {task.id: hash_text(task.statement) for task in tasks} == EXPECTED["statement_hashes"]


def test_suite_selects_the_same_tasks():
    tasks = pd_gym.list_tasks(suite="presets/suite.toml")
    assert [task.id for task in tasks] == EXPECTED["suite_task_ids"]


def test_curriculum_state_gives_the_same_draws():
    tasks = pd_gym.list_tasks(["plants"])
    teacher = Teacher("presets/curriculum.toml", tasks, "curriculum-state.json")
    assert teacher.chances() == pytest.approx(EXPECTED["curriculum"]["chances"])
    assert [teacher.draw(seed).id for seed in range(8)] == EXPECTED["curriculum"]["draws"]


@pytest.mark.parametrize("kind", ["repair", "rebuild", "program"])
def test_system_prompt_and_tool_schemas_are_unchanged(kind):
    """run.json stores both, so a change would make every saved run impossible to resume."""
    assert hash_text(pd_gym.get_system_prompt(kind)) == EXPECTED["system_prompt_hashes"][kind]
    for expected in EXPECTED["tool_schema_hashes"][kind]:
        schemas = pd_gym.get_tool_schemas(kind, pd_gym.Settings(**expected["settings"]))
        assert hash_text(json.dumps(schemas)) == expected["hash"], expected["settings"]


@pytest.mark.parametrize(("name", "expected"), EXPECTED["reward_presets"].items())
def test_reward_preset_is_unchanged(name, expected):
    reward = pd_gym.Settings(reward=name).load_reward()
    assert project_fields(reward.model_dump(mode="json"), expected) == expected


@pytest.mark.parametrize(("export_format", "expected_hash"), EXPECTED["export_hashes"].items())
def test_export_rows_are_unchanged(export_format, expected_hash):
    invoke_cli(f"export runs/complete --format {export_format} --out rows.jsonl")
    assert hash_text(Path("rows.jsonl").read_text()) == expected_hash


def parse_report(text):
    return json.loads(text, parse_float=lambda digits: round(float(digits), 9))


def generate_report(arguments):
    """Return the objects that `pd-gym report` prints now, and those that release 0.1.0 printed."""
    with pd_gym.SyncEngine() as engine:  # The figure `restored` needs the installed app.
        engine.install_tasks(pd_gym.list_tasks(["plants"]))
    output = invoke_cli(f"report {arguments} --json --out report.html")
    assert "plants.add-plant.logic_and_ui.d1" in Path("report.html").read_text()
    expected = parse_report(json.dumps(EXPECTED["reports"][arguments]))
    return list(map(parse_report, output.splitlines())), expected


@pytest.mark.integration
def test_report_of_complete_run_is_unchanged():
    actual, expected = generate_report("runs/complete runs/complete --trained-on runs/incomplete")
    assert project_fields(actual, expected) == expected


@pytest.mark.integration
def test_report_of_incomplete_run_changes_only_its_scores():
    """Of two episodes, one passed and one was interrupted. 0.1.0 dropped the second."""
    (actual,), (expected,) = generate_report("runs/incomplete")
    success = actual["overall"]["success"]
    assert (success["mean"], success["minimum"], success["maximum"]) == (None, 0.5, 1)
    for score_field in ("overall", "depth", "app", "scope", "origin", "k"):
        assert expected.pop(score_field).keys() <= actual[score_field].keys()
    assert project_fields(actual, expected) == expected


@pytest.mark.integration
def test_saved_patches_get_the_same_outcomes():
    run_directory = Folder("runs/complete")
    records = run_directory.records()
    assert {record.outcome for record in records} == {"pass", "fail"}
    with pd_gym.SyncEngine() as engine:
        for record in records:
            result = engine.grade_patch(record.task, run_directory.patch(record), record.seed)
            assert (result.outcome, result.reward) == (record.outcome, record.reward)


@pytest.mark.integration
def test_incomplete_run_resumes_with_its_original_command(model):
    run_directory = Folder("runs/incomplete")
    passed_record, ungraded_record = run_directory.records()
    previous_cost = run_directory.read_total_cost()
    invoke_cli(
        f"eval --policy openai:mock --base-url {model.url} --app plants --prices 1,2 --workers 1 "
        "--concurrency 1 --limit 3 --curriculum presets/curriculum.toml "
        "--reward presets/reward.toml --max-steps 20 --out runs/incomplete"
    )
    first_record, *new_records = run_directory.records()
    assert first_record == passed_record
    assert [(record.group, record.outcome) for record in new_records] == [(1, "fail"), (2, "fail")]
    assert new_records[0].seed == ungraded_record.seed
    assert run_directory.read_retried_records() == [ungraded_record]
    assert run_directory.read_total_cost() == pytest.approx(previous_cost + 2 * 0.0012)
