"""The batching of requests from many episodes for one model."""

import asyncio
import contextlib
import random
from collections.abc import Iterator
from typing import Any, Literal, Self

import torch
from pydantic import Field

from pd_gym import concurrency
from pd_gym.errors import UserError
from pd_gym.policies.chat import ContextOverflowError
from pd_gym.policies.hf import template, weights
from pd_gym.policies.hf.conversation import Conversation, ConversationOptions
from pd_gym.policies.hf.sampler import SamplingRequest, sample_batch
from pd_gym.policies.hf.vision import VisionEncoder
from pd_gym.policies.journal import Unavailable
from pd_gym.spec.run import AgentConfig, Job
from pd_gym.spec.serialization import FrozenModel, build_model

BATCH_WAIT_SECONDS = 0.5
"""Seconds that a batch waits for one more request, while some episode is busy with a tool."""


class SamplingOptions(FrozenModel):
    """The fields that `--request` accepts."""

    temperature: float = Field(default=1, ge=0, allow_inf_nan=False)
    batch: int = Field(default=32, ge=1)
    """The maximum number of replies in one batch."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    chat_template_kwargs: dict[str, Any] = {}

    @classmethod
    def from_agent_config(cls, agent: AgentConfig) -> Self:
        try:
            return build_model(cls, agent.request)
        except UserError as error:
            raise UserError(f"--request: {error}") from None


class TransformersBatcher:
    """A `DriverModel`. Its weights must not change during an episode, which keeps a KV cache."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        agent: AgentConfig,
        vision_encoder: VisionEncoder | None = None,
    ) -> None:
        self.model = model
        self.vision_encoder = vision_encoder
        self.tokenizer = tokenizer
        template.guard_response_parser(tokenizer)
        self.agent = agent
        self.options = SamplingOptions.from_agent_config(agent)
        eos_token_ids = model.generation_config.eos_token_id
        eos_token_ids = eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]
        self.stop_token_ids = {
            template.get_end_of_turn_token_id(tokenizer),
            tokenizer.eos_token_id,
            *eos_token_ids,
        } - {None}
        self.context_length = min(agent.context, weights.get_context_length(model) or agent.context)
        self._conversation_count = 0
        self._pending_requests: dict[SamplingRequest, asyncio.Future[None]] = {}
        self._state_changed = asyncio.Event()
        self._batch_task: asyncio.Task[None] | None = None

    @classmethod
    def from_pretrained(
        cls, name: str, agent: AgentConfig, screenshots_enabled: bool = False
    ) -> Self:
        dtype = SamplingOptions.from_agent_config(agent).dtype
        if not screenshots_enabled:
            return cls(*weights.load(name, dtype), agent)
        model, processor = weights.load_vision_model(name, dtype)
        return cls(model, processor.tokenizer, agent, VisionEncoder(processor))

    @contextlib.contextmanager
    def open_conversation(self, job: Job) -> Iterator[Conversation]:
        options = ConversationOptions(
            context_length=self.context_length,
            max_reply_tokens=self.agent.reply_tokens,
            vocabulary_size=self.model.config.get_text_config().vocab_size,
            stop_token_ids=self.stop_token_ids,
            chat_template_kwargs=self.options.chat_template_kwargs,
            vision_encoder=self.vision_encoder,
        )
        rng = random.Random(f"{job.task} {job.seed} {job.sample}")
        self._conversation_count += 1
        try:
            yield Conversation(self.tokenizer, options, self.generate_reply, rng)
        finally:
            self._conversation_count -= 1
            self._state_changed.set()

    async def generate_reply(self, request: SamplingRequest) -> None:
        """Sample the reply of `request` in the next batch that is not full."""
        future = self._pending_requests[request] = asyncio.get_running_loop().create_future()
        self._state_changed.set()
        if self._batch_task is None or self._batch_task.done():
            self._batch_task = concurrency.start_background_task(self._process_batches())
        try:
            await future
        finally:
            self._pending_requests.pop(request, None)

    async def _process_batches(self) -> None:
        while self._pending_requests:
            with contextlib.suppress(TimeoutError):
                while len(self._pending_requests) < min(
                    self._conversation_count, self.options.batch
                ):
                    self._state_changed.clear()
                    await asyncio.wait_for(self._state_changed.wait(), BATCH_WAIT_SECONDS)
            batch = {
                request: self._pending_requests.pop(request)
                for request in list(self._pending_requests)[: self.options.batch]
            }
            errors = await asyncio.to_thread(self._sample_requests, list(batch)) if batch else {}
            for request, future in batch.items():
                if future.cancelled():
                    continue
                if request in errors:
                    future.set_exception(errors[request])
                else:
                    future.set_result(None)

    def _sample_requests(self, requests: list[SamplingRequest]) -> dict[SamplingRequest, Exception]:
        """Return the error of each request that also fails alone, so that it affects no other."""
        initial_states = [(request.kv_cache, request.rng.getstate()) for request in requests]
        error = self._attempt_sampling(requests)
        if error is None:
            return {}
        if len(requests) == 1:
            return {requests[0]: error}
        errors: dict[SamplingRequest, Exception] = {}
        for request, (kv_cache, rng_state) in zip(requests, initial_states, strict=True):
            request.kv_cache, request.reply, request.logprobs = kv_cache, [], []
            request.rng.setstate(rng_state)
            errors |= self._sample_requests([request])
        return errors

    def _attempt_sampling(self, requests: list[SamplingRequest]) -> Exception | None:
        """Return a new exception on failure, since the original's traceback holds tensors."""
        try:
            if self.vision_encoder:
                for request in requests:
                    self.vision_encoder.sample_reply(
                        self.model, request, self.stop_token_ids, self.options.temperature
                    )
            else:
                sample_batch(self.model, requests, self.stop_token_ids, self.options.temperature)
        except Exception as error:
            message = f"the model could not be sampled: {type(error).__name__}: {str(error)[:300]}"
            if isinstance(error, MemoryError | torch.OutOfMemoryError):
                return ContextOverflowError(message)  # A policy can provoke it with a long prompt.
            return Unavailable(message)
        return None
