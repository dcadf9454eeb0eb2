"""Each page's shell and Python examples run in order, in an empty directory."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pd_gym.policies.baselines.oracle import generate_edit_calls
from pd_gym.policies.baselines.scripted import SUBMIT_ACTION
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.workers.cluster import create_isolation_variables
from pd_gym.spec import catalog
from tests.engine_support import get_grader
from tests.policies.model_server import build_completion, model
from tests.report.synthetic_runs import build_record, create_run_directory

from .markdown_examples import PAGE_PATHS, REPOSITORY_ROOT, read_examples

__all__ = ["model"]

pytestmark = pytest.mark.integration

TIMEOUT_SECONDS = 900
RAY_HEAD_SCRIPT = """
import sys, ray
from pd_gym.rollout.workers import cluster

cluster._AUTH_TOKEN = {token!r}
with cluster.start_private_cluster(1):
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster():
    """A Ray cluster for every `pd-gym eval`, since starting one costs more than an episode."""
    with create_isolation_variables() as variables:
        script = RAY_HEAD_SCRIPT.format(token=variables["RAY_AUTH_TOKEN"])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as head:
            yield head.stdout.readline().strip(), variables


@pytest.fixture
def run_command(cluster, model, tmp_path):
    """A function that runs a command in `tmp_path` and returns its standard output."""
    address, variables = cluster
    (bin_directory := tmp_path / "bin").mkdir()
    cli_source = Path(__file__).with_name("limited_cli.py").read_text()
    (bin_directory / "pd-gym").write_text(
        f"#!{sys.executable}\n{cli_source}run_limited_cli({model.url!r}, {address!r})"
    )
    (bin_directory / "pd-gym").chmod(0o755)
    path = os.pathsep.join(
        [str(bin_directory), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    # `make test` sets MAKE* and OFFLINE.
    excluded_prefixes = ("OPENAI_", "PD_GYM_PATH", "MAKE", "OFFLINE")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    env |= {**variables, "PATH": path}

    def run_in_directory(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}{result.stderr}"
        return result.stdout

    return run_in_directory


def get_runnable_examples(page):
    return [
        example
        for example in read_examples(page)
        if example.language in ("sh", "python") and not example.directive
    ]


def create_teacher_responder():
    """Return a response factory that repairs every second task, in one reply."""
    repair_flags = itertools.cycle((True, False))

    def build_response(request):
        statement = request["messages"][1]["content"]
        task = next(task for task in catalog.tasks(["kanban"]) if task.statement == statement)
        return build_completion(*(repairs[task.id] if next(repair_flags) else ()), SUBMIT_ACTION)

    tasks = catalog.tasks(["kanban"], depth=1)
    graders = [get_grader(task) for task in tasks]
    repairs = {
        grader.task.id: list(generate_edit_calls(grader.initial_files, grader.gold_files))
        for grader in graders
    }
    return build_response


@pytest.mark.parametrize("page", list(filter(get_runnable_examples, PAGE_PATHS)))
def test_page_examples_succeed(page, run_command, model, tmp_path):
    for name in ("scripts", "examples"):
        (tmp_path / name).symlink_to(REPOSITORY_ROOT / name)
    if page == "distillation.md":
        model.response_factory = create_teacher_responder()
    if page == "reports.md":
        for name in ("model", "tuned"):
            create_run_directory(
                tmp_path / "runs" / name, [build_record(), build_record("fail", "b")]
            )
    for _, language, code in get_runnable_examples(page):
        interpreter = ("sh", "-ec") if language == "sh" else ("python", "-c")
        output = run_command(*interpreter, code)
        for expected_line in re.findall(r"print\(.*\)  # (\d.*)", code):
            assert expected_line in output.splitlines()


def test_make_demo_scores_baselines_and_prints_report_path(run_command, tmp_path):
    """Run README.md's first command, without the setup that `make test` has done."""
    shutil.copy(REPOSITORY_ROOT / "Makefile", tmp_path)
    output = run_command("make", "--silent", "--old-file=setup", "demo", "BIN=bin")
    last_line = output.splitlines()[-1]
    assert "runs/demo/report.html" in last_line and (tmp_path / "runs/demo/report.html").exists()
    runs = [Folder(tmp_path / "runs/demo" / policy) for policy in ("oracle", "noop")]
    assert [[record.reward for record in run.records()] for run in runs] == [[1], [0]]
