"""A context as the exact token ids that the model read and sampled."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pd_gym.errors import UserError
from pd_gym.spec.run import MessageEvent


@dataclass
class SampledSequence:
    prompt: list[int] = field(default_factory=list)
    """The ids before the first reply."""
    completion: list[int] = field(default_factory=list)
    """From the first reply to the last, with the tool results between them."""
    logprobs: list[float] = field(default_factory=list)
    """One for each id of `completion`; 0 where `mask` is 0."""
    mask: list[int] = field(default_factory=list)
    """The loss mask: 1 for an id that the model sampled."""


def sampled(context: Iterable[MessageEvent]) -> SampledSequence:
    """Join the ids of `context`. Each prompt must extend the previous prompt and reply."""
    sequence = SampledSequence()
    for tokens in (event.tokens for event in context if event.sampled):
        if not tokens or not tokens.reply or len(tokens.logprobs) != len(tokens.reply):
            raise UserError("a reply has no token ids, or its logprob and id counts differ")
        if tokens.shared != len(sequence.prompt) + len(sequence.completion):
            raise UserError("the model's server re-tokenized earlier replies, with different ids")
        if sequence.completion:
            sequence.completion += tokens.prompt
            sequence.logprobs += [0.0] * len(tokens.prompt)
            sequence.mask += [0] * len(tokens.prompt)
        else:
            sequence.prompt += tokens.prompt
        sequence.completion += tokens.reply
        sequence.logprobs += tokens.logprobs
        sequence.mask += [1] * len(tokens.reply)
    return sequence
