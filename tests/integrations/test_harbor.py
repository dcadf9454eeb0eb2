"""`pd-gym harbor`, linted and run by Harbor itself from .venvs/harbor."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from pd_gym import cache
from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.integrations.harbor.export import write_harbor_dataset
from pd_gym.spec import catalog

from .support import PD_GYM_COMMAND, TIMEOUT_SECONDS, get_venv_executable

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]


@pytest.fixture
def dataset(tmp_path):
    (suite := tmp_path / "two.toml").write_text('tasks = ["pantry.tick", "pantry.add"]')
    subprocess.run(
        [*PD_GYM_COMMAND, "harbor", "--suite", suite, "--out", tmp_path / "set"], check=True
    )
    return tmp_path / "set"


def test_harbor_rewards_gold_1_noop_0_and_omits_ungraded(dataset, tmp_path):
    job = {"datasets": [{"path": str(dataset)}], "agents": [{"name": "oracle"}, {"name": "nop"}]}
    job["environment"] = {"import_path": "harbor_provider:NamespaceEnvironment"}
    (config := tmp_path / "job.json").write_text(json.dumps(job))
    host_config = {
        "python": sys.executable,
        "mounts": [
            sys.prefix,
            str(cache.get_cache_directory()),
            str(Path(find_chromium_executable()).parent),
        ],
        "env": {
            "PD_GYM_CACHE": str(cache.get_cache_directory()),
            "PD_GYM_CHROMIUM": find_chromium_executable(),
        },
        "broken_task": "pantry.add",
    }
    env = {
        "PROVIDER": json.dumps(host_config),
        "PYTHONPATH": str(Path(__file__).parent),
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    command = [
        get_venv_executable("harbor", "harbor"),
        "run",
        "--config",
        config,
        "--job-name",
        "job",
        "--yes",
    ]
    subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=TIMEOUT_SECONDS)
    trials = [json.loads(path.read_text()) for path in tmp_path.glob("jobs/job/*/result.json")]
    assert {
        (trial["agent_info"]["name"], trial["task_name"]): trial["verifier_result"]
        or trial["exception_info"]["exception_type"]
        for trial in trials
    } == {
        ("oracle", "pd-gym/pantry.tick"): {"rewards": {"reward": 1}},
        ("oracle", "pd-gym/pantry.add"): "RewardFileNotFoundError",
        ("nop", "pd-gym/pantry.tick"): {"rewards": {"reward": 0}},
        ("nop", "pd-gym/pantry.add"): {"rewards": {"reward": 0}},
    }
    evals = json.loads((tmp_path / "jobs/job/result.json").read_text())["stats"]["evals"]
    assert {name.split("_")[0]: statistics["metrics"] for name, statistics in evals.items()} == {
        "oracle": [{"mean": 1}],
        "nop": [{"mean": 0}],
    }


def test_harbor_linter_reports_nothing(dataset):
    """Its rules about compose files need Docker Compose, so the next test covers those."""
    script = (
        "import pathlib, sys; from harbor.lint import models, task;"
        "rules = models.DEFAULT_RULES - models.COMPOSE_RULES;"
        "print(task.lint_task(pathlib.Path(sys.argv[1]), selected_rules=rules))"
    )
    output = subprocess.check_output(
        [get_venv_executable("harbor"), "-c", script, dataset / "pantry.tick"]
    )
    assert output == b"[]\n"


def test_agent_container_gets_only_the_socket(tmp_path):
    write_harbor_dataset(
        [catalog.get_task("pantry.tick")], Settings(), tmp_path, "example.test/gym:1"
    )
    directory = tmp_path / "pantry.tick"
    file_names = sorted(path.name for path in (directory / "environment").iterdir())
    assert file_names == ["Dockerfile", "docker-compose.yaml", "gym.py"]
    services = yaml.safe_load((directory / "environment/docker-compose.yaml").read_text())[
        "services"
    ]
    assert services["main"].keys() == {"command", "init", "volumes", "healthcheck", "depends_on"}
    assert services["main"]["volumes"] == ["socket:/run/pd-gym:ro"]
    gym = services["gym"]
    assert (gym["network_mode"], gym["volumes"]) == ("none", ["socket:/run/pd-gym"])
    assert gym["image"] == "example.test/gym:1" and not gym.keys() & {"privileged", "cap_add"}
    config = tomllib.loads((directory / "task.toml").read_text())
    assert config["agent"]["network_mode"] == "no-network"
    assert config["verifier"]["environment_mode"] == "separate"
    assert [path.name for path in (tmp_path / "image/files/envs").iterdir()] == ["pantry"]


def test_image_name_depends_on_content(tmp_path):
    def export_commit_command(name, **settings):
        write_harbor_dataset(
            [catalog.get_task("pantry.tick")], Settings(**settings), tmp_path / name
        )
        return (tmp_path / name / "image/build.sh").read_text().splitlines()[-1]

    assert (
        export_commit_command("one")
        == export_commit_command("same")
        != export_commit_command("other", reward="chain")
    )
    assert catalog.load_reward(str(tmp_path / "other/image/files/reward.toml")).score == "chain"


def test_rejected_export_leaves_no_files(tmp_path):
    task = catalog.get_task("pantry.tick")
    (tmp_path / "existing").touch()
    for expected_error, tasks, output_directory, image in [
        ("not an empty directory", [task], tmp_path, ""),
        ("not a valid image name", [task], tmp_path / "new", "a; b"),
        (
            "not a valid Harbor task name",
            [task.model_copy(update={"id": "pantry./../x"})],
            tmp_path / "new",
            "",
        ),
        ("unknown mask", [task.model_copy(update={"masks": ("missing",)})], tmp_path / "new", ""),
    ]:
        with pytest.raises(UserError, match=expected_error):
            write_harbor_dataset(tasks, Settings(), output_directory, image)
    assert [path.name for path in tmp_path.iterdir()] == ["existing"]
