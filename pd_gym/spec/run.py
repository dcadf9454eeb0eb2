"""The schemas of a run directory: the plan, each episode's record, and its events."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from pd_gym.spec.curriculum import Curriculum
from pd_gym.spec.serialization import FrozenModel, VersionedModel
from pd_gym.spec.task import Family, Scope, Task
from pd_gym.spec.verdict import Reward, Verdict

Message = dict[str, Any]
"""A message in the format of the chat completions API."""


UNFINISHED = "unfinished"
"""The `stop_reason` of a record that represents a started episode. It is never stored."""


class AgentConfig(FrozenModel):
    """The policy and its limits. Only a chat model uses the fields after `policy`."""

    policy: str
    """`oracle`, `noop`, `random`, `openai:MODEL`, `hf:MODEL` or `module:Class`."""
    prompt: str = ""
    """The system prompt. Empty for the bundled one."""
    context: int = Field(default=128_000, ge=256)
    """The size of the model's context window, in tokens."""
    reply_tokens: int = Field(default=8192, ge=1)
    """The maximum number of tokens in one reply."""
    episode_tokens: int | None = Field(default=None, ge=1)
    """An episode ends once its replies total this many tokens."""
    episode_cost: float | None = Field(default=None, gt=0)
    """An episode ends once its cost reaches this value."""
    compact: bool = True
    """Whether a full context window is compacted. If not, it ends the episode."""
    request: dict[str, Any] = {}
    """Extra fields for each request, such as `temperature`."""


class Plan(VersionedModel):
    """The schema of run.json. A resume requires a plan that differs only in `versions`."""

    agent: AgentConfig
    family: Family = "repair"
    """The family of all tasks."""
    screenshots: bool = False
    tools: tuple[dict[str, Any], ...]
    reward: Reward
    sandbox: str
    max_steps: int | None
    compare: bool | None = None
    """None, here and in later fields, means that the run did not store it, and matches anything."""
    prerequisites: bool | None = None
    diffs: bool | None = None
    seed: int = Field(ge=0)
    samples: int = Field(ge=1)
    """Episodes in a group. They share a task and a seed."""
    curriculum: Curriculum | None
    tasks: tuple[str, ...]
    """The tasks in execution order or, with a curriculum, those that it draws from."""
    groups: int = Field(ge=1)
    apps: dict[str, str]
    """For each app, a digest of its traces and masks."""
    sources: dict[str, str] | None = None
    """For each app, a digest of its manifest, source and dependencies."""
    versions: dict[str, str]

    @property
    def unknown_fields(self) -> set[str]:
        """The fields that the release which wrote this plan did not store."""
        fields = type(self).model_fields
        return {name for name, value in self if value is None and not fields[name].is_required()}


class Usage(FrozenModel):
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The number of prompt tokens that the server had cached."""
    reply_tokens: int = 0
    cost: float = 0
    """In the currency of the prices."""

    def __add__(self, other: Self) -> Self:
        return self.model_copy(update={key: value + getattr(other, key) for key, value in self})


class Job(FrozenModel):
    """One episode to run. `group` and `sample` identify it within its run."""

    task: str
    seed: int = 0
    group: int = 0
    sample: int = 0

    @property
    def key(self) -> str:
        return f"{self.group:06}-{self.sample}"


class Record(Verdict, Job, VersionedModel):
    """A line of episodes.jsonl. The episode's `Transcript` is large, and is stored separately."""

    app: str
    kind: str
    scope: Scope | None
    depth: int
    lineage: tuple[str, ...]
    targets: tuple[str, ...]
    policy: str
    privileged: bool
    """Whether the policy read the traces or the gold patch."""
    stop_reason: str
    steps: int = 0
    seconds: float = 0
    usage: Usage = Usage()
    error: str = ""
    """The error that ended the episode early, if any."""
    restarted: bool | None = None
    """Whether it replaces an interrupted attempt that it did not continue. None if not stored."""

    @property
    def is_censored(self) -> bool:
        """Whether an interruption hides the outcome of an attempt that had taken a step."""
        return bool(self.restarted) or (self.outcome == "ungraded" and self.steps > 0)

    @property
    def ungraded_reason(self) -> str:
        """The reason that the episode is `ungraded`, on one line, or "" if it is graded."""
        reason = self.error or (self.failure.reason if self.failure else "")
        return " ".join(reason.split()) if self.outcome == "ungraded" else ""

    @property
    def task_size(self) -> int:
        """The divisor of per-target statistics: a repair's depth, or 1 for a task with no masks."""
        return self.depth or 1

    @classmethod
    def from_verdict(cls, job: Job, task: Task, verdict: Verdict, **extra_fields: Any) -> Self:
        task_fields = task.model_dump(include={"app", "kind", "scope", "lineage", "targets"})
        return cls(**dict(job), **dict(verdict), **task_fields, depth=task.depth, **extra_fields)


class TokenRecord(FrozenModel):
    """The token ids of one reply, as the model or its server reported them."""

    shared: int = 0
    """The length of the prefix shared with this context's previous prompt and reply."""
    prompt: tuple[int, ...] = ()
    """The rest of the prompt."""
    reply: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()


class StartEvent(VersionedModel):
    """The start of an attempt at an episode. A `Transcript` contains only the last attempt."""

    event: Literal["started"] = "started"
    statement: str
    task: str = ""
    """The task's id. Empty in a run of release 0.1.0."""


class Turn(FrozenModel):
    event: Literal["turn"] = "turn"
    action: Any
    text: str
    error: bool = False
    screenshots: dict[str, str] = {}
    """Data URLs by target or, in a run directory, relative file paths."""


class MessageEvent(FrozenModel):
    """A message that was added to a model's context."""

    event: Literal["said"] = "said"
    context: int = 0
    """The number of preceding compactions. Each context starts with a system message."""
    message: Message
    sampled: bool = False
    """Whether the model wrote it in this context, rather than in a previous one."""
    tokens: TokenRecord | None = None


class UsageEvent(FrozenModel):
    """The usage of the next sampled message, with which a continued episode restores its limits."""

    event: Literal["used"] = "used"
    usage: Usage


class PatchEvent(FrozenModel):
    event: Literal["patched"] = "patched"
    patch: str


Event = Annotated[
    StartEvent | Turn | MessageEvent | UsageEvent | PatchEvent, Field(discriminator="event")
]


class Transcript(FrozenModel):
    statement: str = ""
    turns: tuple[Turn, ...] = ()
    contexts: tuple[tuple[MessageEvent, ...], ...] = ()
    """The messages of each context. Empty for a policy with no model."""
    patch: str = ""
    """A unified diff from the masked app."""

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> Self:
        statement, patch = "", ""
        turns: list[Turn] = []
        contexts: dict[int, list[MessageEvent]] = {}
        for event in events:
            match event:
                case StartEvent():
                    statement, patch, turns, contexts = event.statement, "", [], {}
                case Turn():
                    turns.append(event)
                case MessageEvent():
                    contexts.setdefault(event.context, []).append(event)
                case PatchEvent():
                    patch = event.patch
        ordered_contexts = tuple(tuple(context_events) for context_events in contexts.values())
        return cls(statement=statement, turns=tuple(turns), contexts=ordered_contexts, patch=patch)


class Charge(VersionedModel):
    """A line of charges.jsonl: the maximum cost of a request, or its later correction."""

    amount: float
