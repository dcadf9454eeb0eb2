"""A `rollout_func` for `GRPOTrainer`: episodes run on Ray, and sample the trainer's model."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any, Self

from pd_gym.curriculum.teacher import Teacher
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.errors import CrashError, UserError
from pd_gym.policies.hf.batcher import TransformersBatcher
from pd_gym.policies.journal import Pause
from pd_gym.policies.sampled import SampledSequence, sampled
from pd_gym.rollout.pool import Pool, Rollout, group
from pd_gym.spec.run import AgentConfig, Job, Record


def replay_reward(record: Sequence[Record], **_: Any) -> list[float | None]:
    """Return the rewards of `Rollouts`. TRL excludes None, for `ungraded`, from a baseline."""
    return [None if item.outcome == "ungraded" else item.reward for item in record]


def shuffle_within_groups(records: Sequence[Record], rng: random.Random) -> list[Record]:
    """Permute the graded records within each group, for a control experiment."""
    shuffled_records = list(records)
    for group_number in dict.fromkeys(record.group for record in records):
        indices = [
            index
            for index, record in enumerate(records)
            if record.group == group_number and record.outcome != "ungraded"
        ]
        for target_index, source_index in zip(
            indices, rng.sample(indices, len(indices)), strict=True
        ):
            shuffled_records[target_index] = records[source_index]
    return shuffled_records


def build_rollout_columns(
    rollouts: Sequence[Rollout], filler_token_id: int
) -> dict[str, list[Any]]:
    """Return the output of a `rollout_func`. An ungraded episode has no token in the loss."""
    rows = []
    for rollout in rollouts:
        (context,) = rollout.transcript.contexts or ((),)
        row = sampled(context)
        if rollout.record.outcome == "ungraded" or not row.completion:
            row = SampledSequence([filler_token_id], [filler_token_id], [0.0], [0])
        rows.append(row)
    return {
        "prompt_ids": [row.prompt for row in rows],
        "completion_ids": [row.completion for row in rows],
        "logprobs": [row.logprobs for row in rows],
        "env_mask": [row.mask for row in rows],
        "record": [rollout.record for rollout in rollouts],
    }


def require_training_signal(records: Sequence[Record]) -> None:
    """Raise if `records` show that the run would continue with no gradient."""
    if all(record.outcome == "ungraded" for record in records):
        raise CrashError(f"every episode of a step was ungraded: {records[0].ungraded_reason}")
    if all(
        record.stop_reason == StopReason.CONTEXT and not record.usage.reply_tokens
        for record in records
    ):
        raise UserError("the first prompt leaves no tokens for a reply; raise --context")


class Rollouts:
    """The `rollout_func`. The teacher draws each group's task, so dataset prompts are ignored.

    TRL takes one sequence per episode, so a full context window ends it with no compaction.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        teacher: Teacher,
        agent: AgentConfig | None = None,
        settings: Settings | None = None,
        **pool_options: Any,
    ) -> None:
        """`agent` gives the prompt and the limits. Other keywords are those of `Pool`."""
        overrides = {"policy": f"hf:{model.name_or_path}", "compact": False}
        agent = (agent or AgentConfig(policy="")).model_copy(update=overrides)
        self.teacher = teacher
        self.driver_model = TransformersBatcher(model, tokenizer, agent)
        self.pool = Pool(agent, settings, host=self.driver_model, **pool_options)
        self._global_step = self._group_count = 0

    @contextlib.contextmanager
    def started(self) -> Iterator[Self]:
        tasks = self.teacher.tasks
        with self.pool.started((task.app for task in tasks), tasks[0].family):
            yield self

    def __call__(self, prompts: Sequence[Any], trainer: Any) -> dict[str, list[Any]]:
        if trainer.accelerator.num_processes > 1:
            raise UserError("pd_gym's rollout_func needs a trainer with one process")
        batcher, is_training = self.driver_model, trainer.model.training
        group_size = trainer.num_generations if is_training else trainer.num_generations_eval
        jobs = [
            job
            for _ in range(len(prompts) // group_size)
            for job in self._create_group_jobs(trainer, group_size)
        ]
        batcher.options = batcher.options.model_copy(
            update={"temperature": trainer.args.temperature}
        )
        trainer.model.eval()
        try:
            rollouts_by_key = {rollout.record.key: rollout for rollout in self.pool.stream(jobs)}
        except Pause as error:
            raise UserError(str(error)) from None
        finally:
            trainer.model.train(is_training)
        rollouts = [rollouts_by_key[job.key] for job in jobs]
        require_training_signal([rollout.record for rollout in rollouts])
        if is_training:
            tasks = {task.id: task for task in self.teacher.tasks}
            for record in (rollout.record for rollout in rollouts):
                self.teacher.observe(tasks[record.task], record.outcome, record.is_censored)
        return build_rollout_columns(rollouts, batcher.tokenizer.eos_token_id)

    def _create_group_jobs(self, trainer: Any, group_size: int) -> list[Job]:
        """Derive the seed from the step, so a resumed run draws what an uninterrupted one would."""
        if self._global_step != trainer.state.global_step:
            self._global_step, self._group_count = trainer.state.global_step, 0
        group_number, self._group_count = self._group_count, self._group_count + 1
        rng = random.Random(f"train {trainer.args.seed} {self._global_step} {group_number}")
        seed = rng.randrange(1 << 31)
        return group(self.teacher.draw(seed).id, group_size, seed, group_number)
