import pytest

from pd_gym.policies import registry
from pd_gym.policies.openai.config import EndpointConfig, TokenPrices
from pd_gym.rollout.workers.episode_runner import EpisodeRunner
from pd_gym.spec.run import AgentConfig, Job, Transcript
from tests.engine_support import run_job
from tests.policies.model_server import model
from tests.policies.support import ListEventLog
from tests.rollout.lamps import lamps

__all__ = ["lamps", "model"]


@pytest.fixture
def run_policy(lamps, model):
    """Return a function that runs one episode, and returns its `JobResult` and transcript."""

    def run_episode(policy_name="openai:tiny", timeout=60, **agent_fields):
        prices = TokenPrices(prompt=2, reply=10, cached=1)
        endpoint_config = EndpointConfig(
            base_url=model.url, prices=prices, retries=2, backoff=0, timeout=timeout
        )
        agent, event_log = AgentConfig(policy=policy_name, **agent_fields), ListEventLog()
        runner = EpisodeRunner(policy_name, registry.create_policy(agent, endpoint_config), False)
        job_result = run_job(runner, Job(task=lamps[0].id), event_log)
        return job_result, Transcript.from_events(event_log.events)

    return run_episode
