"""The parts of the public API that start no browser and no sandbox."""

import inspect
import subprocess
import sys

import pytest
import typer.main

import pd_gym
from pd_gym import Engine, Episode, Reward, Settings, SyncEngine, SyncEpisode, UserError
from pd_gym.cli import cli
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.plan import build_plan, get_settings
from pd_gym.spec.run import AgentConfig, Plan

CHANGED_SETTINGS = {
    "reward": Reward(guards=False),
    "sandbox": "docker",
    "max_steps": 7,
    "screenshots": True,
    "compare": False,
    "prerequisites": True,
    "diffs": True,
}


def build_smoke_plan(**settings):
    tasks = pd_gym.list_tasks(suite="smoke")
    return build_plan(AgentConfig(policy="noop"), Settings(**settings), tasks, 1, 0, None, None)


def test_public_names_are_imported_on_first_use():
    code = "import sys, pd_gym; assert not {'pd_gym.engine', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    for name in pd_gym.__all__:
        assert getattr(pd_gym, name).__name__ == name and name in dir(pd_gym)


@pytest.mark.parametrize(
    ("async_class", "sync_class", "names"),
    [
        (Engine, SyncEngine, ["__init__", "install_tasks", "open_episode", "grade_patch", "close"]),
        (Episode, SyncEpisode, ["step", "finish", "get_patch", "close"]),
    ],
)
def test_blocking_methods_have_the_same_parameters(async_class, sync_class, names):
    for name in names:
        expected, actual = (
            inspect.signature(getattr(api_class, name)) for api_class in (async_class, sync_class)
        )
        assert actual.parameters == expected.parameters


def test_tools_and_prompts_follow_the_kind_and_the_settings():
    def get_tool_names(*arguments):
        return {tool["function"]["name"] for tool in pd_gym.get_tool_schemas(*arguments)}

    assert get_tool_names() - get_tool_names("atomic", Settings(compare=False)) == {"compare"}
    assert get_tool_names("program") - get_tool_names("rebuild") == {"run"}
    assert len({pd_gym.get_system_prompt(kind) for kind in ("repair", "rebuild", "program")}) == 3
    with pytest.raises(UserError, match="the nearest is 'repair'"):
        pd_gym.get_tool_schemas("repairs")


def test_bad_arguments_name_their_cause():
    with pytest.raises(UserError, match="max_episodes must be an integer of 1 or more, not 0"):
        Engine(max_episodes=0)
    with SyncEngine() as engine:
        with pytest.raises(UserError, match=r"the nearest is 'kanban\.sign-up\.logic\.d1'"):
            engine.open_episode("kanban.sign-up.logic.d")
        with pytest.raises(UserError, match="the nearest is 'paper'"):
            engine.open_episode("kanban.sign-up.logic.d1", settings=Settings(reward="papr"))


def test_plan_stores_every_setting():
    assert CHANGED_SETTINGS.keys() == Settings.model_fields.keys() <= Plan.model_fields.keys()
    assert get_settings(build_smoke_plan(**CHANGED_SETTINGS)) == Settings(**CHANGED_SETTINGS)


@pytest.mark.parametrize("name", CHANGED_SETTINGS)
def test_resume_rejects_changed_setting(name, tmp_path):
    run_directory = Folder(tmp_path)
    for _ in range(2):
        with run_directory.open_run(build_smoke_plan()):
            pass
    changed_plan = build_smoke_plan(**{name: CHANGED_SETTINGS[name]})
    with pytest.raises(UserError, match="holds another run"), run_directory.open_run(changed_plan):
        pass


@pytest.mark.parametrize("command_name", ["eval", "play", "serve", "openenv"])
def test_episode_command_has_option_for_every_setting(command_name):
    command = typer.main.get_command(cli).commands[command_name]
    assert {parameter.name for parameter in command.params} >= Settings.model_fields.keys()
