import contextlib

import gymnasium
import pytest

from tests.gym.agent import GymAgent


@pytest.fixture
def make_env(pantry):
    with contextlib.ExitStack() as stack:
        yield lambda apps=("pantry",), **settings: stack.enter_context(
            gymnasium.make("pd_gym/Repair-v0", apps=apps, **settings)
        )


@pytest.fixture
def agent(make_env):
    return GymAgent(make_env(), "pantry.tick")
