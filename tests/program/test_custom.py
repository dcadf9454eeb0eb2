"""A user-defined program: recording, grading, and isolation of the reference."""

import shutil
from pathlib import Path

import gymnasium
import pytest

from pd_gym import cache
from pd_gym.cli import programs
from pd_gym.errors import CrashError, UserError
from pd_gym.families.program import executor
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.spec import catalog
from pd_gym.sync_engine import get_default_engine
from tests.engine.argument_fuzzer import fuzz_tool
from tests.gym.agent import SUBMIT_ACTION, GymAgent
from tests.program.support import (
    TALLY_SOURCE,
    TEST_DIRECTORY,
    build_script_submission,
    create_program_grader,
    get_failed_cases,
    grade_submission,
)

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("tally")]


@pytest.fixture
def agent(tally):
    with gymnasium.make("pd_gym/Program-v0", apps=["tally"]) as env:
        yield GymAgent(env, "tally.program")


def test_record_drops_unusable_cases(capsys):
    programs.record_programs(["tally"], again=True)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "dropped crash: the reference ends abnormally: exit -6",
        "dropped dice: it is nondeterministic: the output differs at line 1",
        "dropped quiet: a program that does nothing would pass it",
        "dropped three-again: too many cases have this result",
        "dropped wrong: help and error cases are limited to 10%",
        "dropped year: its output contains the current year, so it depends on the date",
        "tally: 10 cases, 1 of help and errors",
    ]
    programs.show_cases("tally", ["save"])
    assert "[file count.txt]\n3\n[exit 0]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ('{ files = { "../a" = "" } }', "not a short path inside"),
        ('{ files = { "a/b" = "" }, links = { a = "/tmp" } }', "under a file or a link"),
        ('{ keys = ["q"] }', "need `terminal`"),
        ('{ args = "\'open" }', "No closing quotation"),
        ('{ use = "nothing" }', "shared table"),
        ('{ output = "3" }', "output"),
    ],
)
def test_invalid_case_error_names_the_case(case, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PD_GYM_PATH", str(tmp_path))
    programs.create_program_manifest("mine", package="mine")
    (tmp_path / "mine" / "cases.toml").write_text(f"[cases]\nodd = {case}\n")
    with pytest.raises(UserError, match=f"cases.toml: odd: .*{message}"):
        _ = catalog.get_program("mine").cases


def test_episode_with_correct_program_passes(agent):
    assert "usage: tally" in agent.call_tool("view", path="docs/help.txt")
    assert agent.call_tool("run", input="a b") == "[output]\n2\n\n[exit 0]"
    screens = agent.call_tool("run", args="keys", terminal=True, keys=["x"])
    assert "keys: 1\nrow 1, columns 7-7: red\n[still running]" in screens
    assert agent.call_tool("run", target="current") == "error: there is no build.sh"
    for path, content in build_script_submission(
        "tally", TALLY_SOURCE.replace("split()", "split(' ')")
    ).items():
        agent.call_tool("write", path=path, content=content.decode())
    assert "unlike: the output differs at line 1" in agent.call_tool("run", target="both")
    agent.call_tool("write", path="main", content=TALLY_SOURCE)
    assert agent.call_tool("run", target="both").endswith("current is alike")
    _, reward, terminated, _, info = agent.env.step(SUBMIT_ACTION)
    assert (reward, terminated, info["outcome"]) == (1, True, "pass")


def test_c_submission_builds_and_passes():
    files = {
        name: (TEST_DIRECTORY / "tally" / name).read_bytes() for name in ("tally.c", "words.c")
    }
    assert (
        grade_submission(
            "tally", files | {"build.sh": b"mkdir build; cc *.c -o build/tally"}
        ).reward
        == 1
    )


@pytest.mark.parametrize(
    ("old", "new", "cases"),
    [
        ("exit(2)", "exit(1)", {"help"}),
        ("file=sys.stderr", "file=sys.stdout", {"help"}),
        ('"w"', '"a"', {"overwrite"}),
        ("0;31m", "0;32m", {"keys"}),
    ],
)
def test_grading_compares_status_streams_files_and_screens(old, new, cases):
    verdict = grade_submission(
        "tally", build_script_submission("tally", TALLY_SOURCE.replace(old, new))
    )
    assert (get_failed_cases(verdict), verdict.outcome, verdict.reward) == (cases, "fail", 0.9)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"build.sh": b"mkdir build; cp main build/tally; echo oops; false"}, "failed\noops"),
        ({"build.sh": b"true", "build/tally": TALLY_SOURCE.encode()}, "no plain file build/tally"),
    ],
)
def test_failed_build_scores_zero(files, message):
    verdict = grade_submission("tally", build_script_submission("tally", TALLY_SOURCE) | files)
    assert (verdict.outcome, verdict.reward) == ("fail", 0)
    assert message in verdict.failure.reason


@pytest.mark.parametrize("failing_command", ["sleep 99", "yes", "kill -9 $PPID"])
def test_crash_fails_only_its_case(failing_command, monkeypatch):
    grader = create_program_grader("tally")
    monkeypatch.setattr(executor, "CASE_TIMEOUT_SECONDS", 2)
    launcher = (
        f'#!/bin/bash\ntest "$2" = count.txt && {failing_command} && exit\n'
        'exec /app/build/real "$@"'
    )
    build_script = grader.gold_files["build.sh"] + b"mv build/tally build/real; cp main build/tally"
    verdict = grade_submission(
        "tally", grader.gold_files | {"main": launcher.encode(), "build.sh": build_script}
    )
    assert (get_failed_cases(verdict), verdict.outcome) == ({"save"}, "fail")


def test_crashing_control_gives_ungraded(monkeypatch):
    grader = create_program_grader("tally")

    async def raise_crash(*_):
        raise CrashError("the sandbox stopped answering")

    monkeypatch.setattr(executor.ProgramExecutor, "run_case", raise_crash)
    assert grade_submission("tally", grader.gold_files).outcome == "ungraded"


def test_runs_share_no_state(agent):
    list_state = "ls -A /tmp /dev/shm /state /app; cat /proc/[0-9]*/comm"
    create_state = "touch x /tmp/x /dev/shm/x /app/x; setsid sleep 99 >/dev/null 2>&1 & sleep 0.1"
    for path, content in build_script_submission(
        "tally", f"#!/bin/sh\n{list_state}\n{create_state}"
    ).items():
        agent.call_tool("write", path=path, content=content.decode())
    first, second = (agent.call_tool("run", target="current") for _ in range(2))
    assert "build.sh" in first and first == second


def test_reference_cannot_read_its_executable(agent):
    assert "opened" in agent.call_tool("run", args="open /etc/passwd")
    paths = ["/proc/self/exe", "/proc/self/mem", "/proc/self/fd/99", "link"]
    paths += [f"/proc/{pid}/{part}" for pid in (1, 2) for part in ("mem", "fd/99")]
    for path in (*paths, "/app/executable", "/app/lib/libwords.so"):
        message = agent.call_tool("run", args=["open", path], links={"link": "/proc/self/exe"})
        assert message.startswith("[error output]\nopen: "), path
    for args in ("start cat /etc/passwd", "unlock /proc/self/exe"):
        assert "Operation not permitted" in agent.call_tool("run", args=args)


def test_reference_is_absent_from_agent_sandboxes(agent, programs_directory):
    directories = f"/app /tmp /state /runtime {programs_directory} {cache.get_cache_directory()}"
    listing = agent.call_tool("bash", command=f"find {directories} -type f 2>/dev/null")
    assert [line for line in listing.splitlines() if line.startswith("/")] == ["/app/docs/help.txt"]
    launcher = f'#!/bin/sh\nexec {programs_directory}/tally.bin "$@"'
    assert grade_submission("tally", build_script_submission("tally", launcher)).reward == 0


def test_host_copy_of_program_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("PD_GYM_PATH", str(tmp_path))
    tac = shutil.which("tac")
    programs.create_program_manifest("tac", file=Path(tac))
    cases = "".join(f'c{n} = {{ input = "{n}\\nb\\n" }}\n' for n in range(10))
    (tmp_path / "tac" / "cases.toml").write_text(f"[cases]\n{cases}")
    assert grade_submission("tac", build_script_submission("tac", "#!/bin/sh\nsort -r")).reward == 1
    assert (
        grade_submission(
            "tac", build_script_submission("tac", f"#!/bin/sh\ntac || {tac} || /bin/tac")
        ).reward
        == 0
    )
    assert (
        grade_submission("tac", {"build.sh": f"mkdir build; cp {tac} build".encode()}).reward == 0
    )


def test_action_space_samples_program_tools(agent):
    space = agent.env.action_space
    space.seed(0)
    names = {space.sample()["name"] for _ in range(100)}
    assert "run" in names and "browser" not in names


def test_fuzzed_run_arguments_give_observations():
    with get_default_engine().open_episode("tally.program") as episode:
        for path, content in build_script_submission("tally", '#!/bin/sh\necho "$@"').items():
            episode.step(build_tool_call("write", path=path, content=content.decode()))
        assert 0 < fuzz_tool(episode, "run", seed=0, action_count=300) < 300
        assert episode.finish().outcome == "fail"
