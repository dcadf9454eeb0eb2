"""The bundled Debian programs. `pd-gym program record` must have been run."""

import shlex

import pytest

from pd_gym.families.program.executor import build_program
from pd_gym.families.program.grader import check_cases
from pd_gym.families.program.result import decode_output
from pd_gym.spec import catalog
from tests.engine_support import run_coroutine
from tests.program.support import (
    TEST_DIRECTORY,
    build_script_submission,
    create_program_grader,
    get_failed_cases,
    grade_submission,
)

pytestmark = pytest.mark.integration

BUNDLED_PROGRAMS = sorted(
    path.parent.name for path in (catalog.DATA_DIRECTORY / "envs").glob("*/program.toml")
)
CMATRIX_SOURCE = (TEST_DIRECTORY / "cmatrix_submission.py").read_text()


@pytest.mark.parametrize("name", BUNDLED_PROGRAMS)
def test_gold_files_pass_at_least_100_cases(name):
    grader = create_program_grader(name)
    verdict = grade_submission(name, grader.gold_files)
    assert (verdict.failure, verdict.outcome, verdict.reward) == (None, "pass", 1)
    assert len(verdict.stages) >= 100
    assert grader.initial_files and all(path.startswith("docs/") for path in grader.initial_files)


@pytest.mark.parametrize("name", BUNDLED_PROGRAMS)
def test_usage_only_stub_scores_at_most_a_tenth(name):
    recording, cases = create_program_grader(name).recording, catalog.get_program(name).cases
    branches = []
    for case in recording.usage:
        result = recording.expected[case]
        fields = (
            " ".join(cases[case].args),
            decode_output(result.stdout),
            decode_output(result.stderr),
        )
        args, stdout, stderr = map(shlex.quote, fields)
        branches.append(
            f"{args}) printf %s {stdout}; printf %s {stderr} >&2; exit {result.status};;"
        )
    verdict = grade_submission(
        name, build_script_submission(name, f'#!/bin/sh\ncase "$*" in {" ".join(branches)} esac')
    )
    assert recording.expected.keys() - get_failed_cases(verdict) == set(recording.usage)
    assert 0 < verdict.reward <= 0.1


def get_differences(source, *names):
    grader, differences = create_program_grader("cmatrix"), {}
    built_files = run_coroutine(
        build_program(grader.reference_program, build_script_submission("cmatrix", source))
    )
    expected = {name: grader.recording.expected[name] for name in names}
    assert (
        run_coroutine(check_cases(grader.reference_program, built_files, expected, differences))
        == {}
    )
    return differences


def test_equivalent_animation_with_different_seed_passes():
    names = ("colour-1", "bold-2", "async-3", "rainbow-1", "colour-key-4", "quit-2")
    assert get_differences(CMATRIX_SOURCE, *names) == dict.fromkeys(names, "")


@pytest.mark.parametrize(
    ("old", "new", "feature"),
    [
        ("else colour", "else 2", "styles"),
        ("column.render_cell(row)", "column.render_cell(rows - 1 - row)", "lower ends"),
        ('if role == "head":', "if role:", "keep their character"),
        ("if not is_async or", "if is_async or", "equally fast"),
    ],
)
def test_incorrect_animation_fails(old, new, feature):
    assert CMATRIX_SOURCE.count(old) == 1
    assert feature in get_differences(CMATRIX_SOURCE.replace(old, new), "colour-1")["colour-1"]
