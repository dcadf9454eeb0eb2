"""Helpers that build and grade program submissions."""

from pathlib import Path

from pd_gym.spec import catalog
from tests.engine_support import get_grader, run_coroutine

TEST_DIRECTORY = Path(__file__).parent
TALLY_SOURCE = (TEST_DIRECTORY / "tally" / "tally.py").read_text()


def create_program_grader(name):
    return get_grader(f"{name}.program")


def build_script_submission(name, text):
    """Return the files of a submission whose program is the script `text`."""
    return {"main": text.encode(), "build.sh": f"mkdir build; cp main build/{name}".encode()}


def grade_submission(name, files):
    grader = create_program_grader(name)
    return run_coroutine(
        grader.grade_submission(grader.initial_files | files, 0, catalog.load_reward("default"))
    )


def get_failed_cases(verdict):
    return {stage.trace for stage in verdict.stages if stage.result != "pass"}
