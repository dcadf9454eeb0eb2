import contextlib

import pytest

from tests.policies.model_server import model
from tests.rollout.blocking_policy import BlockingPolicyRun
from tests.rollout.lamps import lamps

__all__ = ["lamps", "model"]


@pytest.fixture
def blocking_run(lamps, tmp_path):
    with contextlib.closing(BlockingPolicyRun(tmp_path)) as run:
        yield run
