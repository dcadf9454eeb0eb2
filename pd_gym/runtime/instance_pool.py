"""Reused and prewarmed instances, so that few starts wait for a sandbox's imports.

A sandbox that has held the intact app is reused only for code that pd_gym chose. Code that an
agent wrote, or can read, always gets a sandbox that has never held any code.
"""

import asyncio

from pd_gym.runtime.instance import Instance
from pd_gym.runtime.resource_pool import ResourcePool
from pd_gym.runtime.workspace_spec import WorkspaceSpec

MAX_IDLE_INSTANCES = 4
"""The limit for trusted instances, and separately for unused ones."""


class InstancePool:
    def __init__(self) -> None:
        self._trusted = ResourcePool(MAX_IDLE_INSTANCES, _check_instance, Instance.close)
        self._unused = ResourcePool(MAX_IDLE_INSTANCES, _check_instance, Instance.close)

    async def acquire_unused_instance(self, spec: WorkspaceSpec) -> Instance:
        """Return an instance that has never held code. The caller closes it."""
        return await self._unused.acquire_resource(spec) or await _create_instance(spec)

    def prewarm_instances(self, spec: WorkspaceSpec, instance_count: int) -> None:
        """Start unused instances until `instance_count` exist for `spec`."""
        self._unused.prewarm_resources(spec, instance_count, lambda: _create_instance(spec))

    async def acquire_trusted_instance(self, spec: WorkspaceSpec) -> Instance:
        """Return a read-only instance for the reference, or for a mask of it."""
        instance = await self._trusted.acquire_resource(spec) or await _create_instance(spec)
        instance.agent_visible, instance.read_only = False, True
        return instance

    def release_trusted_instance(self, instance: Instance) -> None:
        async def reset_instance() -> Instance:
            try:
                await instance.replace_state({})
            except Exception:
                await instance.close()
            return instance

        self._trusted.add_resource(instance.spec, reset_instance())

    async def discard_instance(self, start_task: asyncio.Task[Instance]) -> None:
        """Close the instance that `start_task` returns, if it starts."""
        await self._trusted.discard_resource(start_task)

    async def clear_instances(self) -> None:
        await asyncio.gather(self._trusted.clear_resources(), self._unused.clear_resources())

    async def close(self) -> None:
        await self.clear_instances()


async def _create_instance(spec: WorkspaceSpec) -> Instance:
    instance = await Instance.create_instance(spec)
    instance.preload_dependencies()
    return instance


async def _check_instance(instance: Instance) -> None:
    await instance.sandbox.check_health()
