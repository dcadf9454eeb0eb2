"""Run one job from the start of its episode to its record, on the engine's event loop."""

import asyncio
import time
from dataclasses import dataclass

from pd_gym.episode.core import Episode
from pd_gym.episode.observation import Observation
from pd_gym.episode.settings import StopReason
from pd_gym.errors import UserError
from pd_gym.policies import journal
from pd_gym.policies.base import Policy
from pd_gym.policies.journal import EventLog, Pause, Unavailable
from pd_gym.spec import images
from pd_gym.spec.run import Job, PatchEvent, Record, StartEvent, Turn


@dataclass(frozen=True)
class JobResult:
    record: Record
    pause_run: bool
    """Whether the record's error would affect every other episode too."""


@dataclass(frozen=True)
class EpisodeRunner:
    policy_name: str
    policy: Policy
    privileged: bool

    async def run_episode(self, episode: Episode, job: Job, event_log: EventLog) -> JobResult:
        start_time = time.monotonic()
        journal.ACTIVE_EVENT_LOG.set(event_log)
        _attach_event_log(episode, event_log)
        error_message, pause_run, reason = "", False, StopReason.SUBMIT
        try:
            await self.policy.play(episode)
        except UserError:
            if episode.result is None:
                raise
        except Unavailable as error:
            error_message, reason = str(error), StopReason.FAULT
            pause_run = isinstance(error, Pause)
        except Exception as error:  # A model's reply can cause this, so the episode is graded.
            error_message, reason = f"{type(error).__name__}: {error}", StopReason.POLICY_ERROR
        await episode.finish(reason)
        event_log.record_event(PatchEvent(patch=await episode.get_patch()))
        assert episode.verdict
        record = Record.from_verdict(
            job,
            episode.task,
            episode.verdict,
            policy=self.policy_name,
            privileged=self.privileged,
            stop_reason=str(episode.stop_reason),
            steps=episode.step_count,
            seconds=round(time.monotonic() - start_time, 3),
            usage=event_log.usage,
            error=error_message,
        )
        return JobResult(record, pause_run)


def _attach_event_log(episode: Episode, event_log: EventLog) -> None:
    saved_files = episode.workspace.tree

    async def record_step(action: object, observation: Observation) -> None:
        nonlocal saved_files
        urls = images.encode_screenshots(observation.screenshots)
        event_log.record_event(
            Turn(action=action, text=observation.text, error=observation.error, screenshots=urls)
        )
        if episode.workspace.tree != saved_files:
            saved_files = episode.workspace.tree
            patch = await asyncio.to_thread(episode.grader.create_patch, saved_files)
            event_log.record_event(PatchEvent(patch=patch))

    event_log.record_event(StartEvent(statement=episode.task.statement, task=episode.task.id))
    episode.step_listeners.append(record_step)
