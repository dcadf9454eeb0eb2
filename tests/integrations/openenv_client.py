"""Runs in OpenEnv's environment: reads a plan as JSON, and prints the client's results.

Its argument is more code to run in this process, which has paid for the slow import.
"""

import asyncio
import json
import sys
from pathlib import Path

from openenv import GenericEnvClient
from websockets.asyncio.client import connect


async def run_episode(url, headers, reset, actions):
    try:
        async with GenericEnvClient(url, headers=headers, message_timeout_s=600) as env:
            results = [await env.reset(**reset), *[await env.step(action) for action in actions]]
            observations = [
                {**result.observation, "reward": result.reward, "done": result.done}
                for result in results
            ]
            return {"observations": observations, "state": await env.state()}
    except (RuntimeError, ConnectionError) as error:
        return {"error": str(error)}


async def send_raw_frames(url, headers, frames):
    """Send text that the client could not serialize, and return each response."""
    websocket_url = url.replace("http", "ws", 1) + "/ws"
    responses = []
    async with connect(
        websocket_url, additional_headers=headers, proxy=None, ping_timeout=None
    ) as websocket:
        for frame in frames:
            await websocket.send(frame)
            responses.append(json.loads(await websocket.recv()))
    return responses


async def main(url, failure_flag_path, fault_plan, concurrent_plans, raw_plan):
    fault_result = await run_episode(url, **fault_plan)
    Path(failure_flag_path).unlink()
    other_results = await asyncio.gather(
        *(run_episode(url, **plan) for plan in concurrent_plans.values())
    )
    raw_responses = await send_raw_frames(url, **raw_plan)
    return {
        "fault": fault_result,
        "raw": raw_responses,
        **dict(zip(concurrent_plans, other_results, strict=True)),
    }


episode_results = asyncio.run(main(**json.load(sys.stdin)))
exec(sys.argv[1], {})
print(json.dumps(episode_results))
