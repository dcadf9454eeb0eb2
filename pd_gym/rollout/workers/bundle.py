"""The configuration and files that a worker needs, so that nodes need no shared disk."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pd_gym.episode.settings import Settings
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.rollout.workers.cluster import EnvironmentVariables, set_environment_variables
from pd_gym.runtime.install.source import read_tree, write_tree
from pd_gym.spec import catalog
from pd_gym.spec.run import AgentConfig
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Family


@dataclass(frozen=True)
class WorkerBundle:
    agent: AgentConfig
    endpoint_config: EndpointConfig
    settings: Settings

    apps: tuple[str, ...]
    family: Family = "repair"
    environment_variables: EnvironmentVariables = field(default_factory=dict)
    files: FileTree = field(default_factory=dict)

    def pack_files(self) -> Self:
        """Return a copy with the apps' files, and the policy's module if it is a single file."""
        files = dict(_read_app_files(self.apps))
        module_name = self.agent.policy.partition(":")[0]
        module_path = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
        if module_path.name == f"{module_name}.py" and module_name not in sys.stdlib_module_names:
            files[f"python/{module_path.name}"] = module_path.read_bytes()
        return replace(self, files=files)

    def apply_to_process(self, directory: Path) -> None:
        """Apply the driver's environment to this process, and write `files` to `directory`."""
        set_environment_variables(self.environment_variables)
        if self.files:
            write_tree(self.files, directory)
            os.environ["PD_GYM_PATH"] = str(directory / "apps")
            sys.path.insert(0, str(directory / "python"))


def _read_app_files(names: Iterable[str]) -> Iterable[tuple[str, bytes]]:
    for name in names:
        for path, content in read_tree(
            catalog.get_task_source(name).directory, obey_gitignore=False
        ).items():
            yield f"apps/{name}/{path}", content
