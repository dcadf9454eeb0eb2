"""The lookup of a policy by its name."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.policies.base import Policy
from pd_gym.policies.baselines.oracle import OraclePolicy
from pd_gym.policies.baselines.scripted import NoopPolicy, RandomPolicy
from pd_gym.policies.chat import ChatPolicy, MeteredModel
from pd_gym.policies.driver_model import DriverModel, DriverModelProxy
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.spec.run import AgentConfig

BASELINE_POLICIES: dict[str, Callable[[], Policy]] = {
    "oracle": OraclePolicy,
    "noop": NoopPolicy,
    "random": RandomPolicy,
}


def create_policy(agent: AgentConfig, endpoint_config: EndpointConfig | None = None) -> Policy:
    return get_policy_factory(agent, endpoint_config or EndpointConfig())()


def get_policy_factory(agent: AgentConfig, endpoint_config: EndpointConfig) -> Callable[[], Policy]:
    """Validate `agent` as far as possible without creating the policy, which may load a model."""
    kind, _, name = agent.policy.partition(":")
    if agent.policy in BASELINE_POLICIES:
        return BASELINE_POLICIES[agent.policy]
    if not (kind and name):
        raise build_unknown_name_error(
            "policy", agent.policy, [*BASELINE_POLICIES, "openai:MODEL", "hf:MODEL", "module:Class"]
        )
    if kind == "openai":
        from pd_gym.policies.openai.client import OpenAIChatModel

        model = OpenAIChatModel(name, agent, endpoint_config)
        return lambda: ChatPolicy(model, agent)
    if kind == "hf":
        return lambda: ChatPolicy(MeteredModel(DriverModelProxy()), agent)
    policy_class = _import_policy_class(kind, name)
    if inspect.iscoroutinefunction(getattr(policy_class, "play", None)):
        return policy_class
    if inspect.iscoroutinefunction(getattr(policy_class, "complete", None)):
        return lambda: ChatPolicy(MeteredModel(policy_class()), agent)
    raise UserError(f"{agent.policy} needs `async def play` or `async def complete`")


def load_driver_model(agent: AgentConfig, screenshots_enabled: bool = False) -> DriverModel | None:
    """Load the model that runs in the driver. Return None if the policy has none."""
    kind, _, name = agent.policy.partition(":")
    if kind != "hf":
        return None
    try:
        from pd_gym.policies.hf.batcher import TransformersBatcher
    except ModuleNotFoundError as error:
        raise UserError(f"{agent.policy} needs the extra [trl]: {error}") from None
    return TransformersBatcher.from_pretrained(name, agent, screenshots_enabled)


def is_privileged(policy_factory: Callable[[], Policy]) -> bool:
    """Return whether the policy is the oracle, or its class sets `privileged = True`."""
    is_oracle = isinstance(policy_factory, type) and issubclass(policy_factory, OraclePolicy)
    return is_oracle or bool(getattr(policy_factory, "privileged", False))


def _import_policy_class(module_name: str, name: str) -> type:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot import the policy's module {module_name!r}: {error}") from None
    classes = dict(inspect.getmembers(module, inspect.isclass))
    if name not in classes:
        raise build_unknown_name_error(f"class in {module_name}", name, classes)
    return classes[name]
