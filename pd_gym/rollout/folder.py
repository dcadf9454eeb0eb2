"""A run directory. Lines are only appended, and a truncated last line is ignored."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import BaseModel, TypeAdapter, ValidationError

from pd_gym.errors import UserError
from pd_gym.rollout.attempts import discard_interrupted_verdict
from pd_gym.rollout.screenshot_store import ScreenshotStore
from pd_gym.spec import serialization
from pd_gym.spec.run import Charge, Event, Job, PatchEvent, Plan, Record, StartEvent, Transcript

T = TypeVar("T")

_RECORD_ADAPTER, _CHARGE_ADAPTER = TypeAdapter(Record), TypeAdapter(Charge)
_EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Event)
_TRANSCRIPT_NAME_PATTERN = re.compile(r"([0-9]+)-([0-9]+)\.jsonl")


def _serialize_line(value: BaseModel) -> bytes:
    """Serialize with `json`, which accepts the lone surrogates that a model may write."""
    return json.dumps(value.model_dump(), default=repr).encode() + b"\n"


def _is_truncated(line: bytes) -> bool:
    """Return whether `line` is incomplete. A JSON object that only lacks its newline is not."""
    try:
        return not (line.endswith((b"\n", b"\r")) or isinstance(json.loads(line), dict))
    except ValueError:
        return True


def _append_line(path: Path, value: BaseModel, durable: bool = False) -> None:
    with path.open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            last_line = path.read_bytes().splitlines(keepends=True)[-1]
            file.truncate(file.tell() - len(last_line)) if _is_truncated(last_line) else file.write(
                b"\n"
            )
        file.write(_serialize_line(value))
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _read_jsonl(path: Path, adapter: TypeAdapter[T]) -> Iterator[T]:
    if not path.exists():
        return
    for line_number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
        try:
            if line.strip() and not _is_truncated(line):
                yield adapter.validate_python(json.loads(line))
        except ValueError as error:
            reason = (
                serialization.format_validation_error(error)
                if isinstance(error, ValidationError)
                else error
            )
            raise UserError(f"{path}, line {line_number}: {reason}") from None


def describe_difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    """Return a description of the first key whose values differ, or "" if there is none."""
    for key in {**old, **new}:
        old_value, new_value = old.get(key), new.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict) and old_value != new_value:
            return describe_difference(old_value, new_value, f"{prefix}{key}.")
        if old_value != new_value:
            values = f"{old_value!r}, not {new_value!r}"
            return f"{prefix}{key} " + (f"is {values}" if len(values) < 100 else "differs")
    return ""


def _describe_plan_difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    """Name the user's change rather than the tool schemas or digests that follow from it."""
    derived_fields = {"tools": None, "sources": None}
    if difference := describe_difference(old | derived_fields, new | derived_fields):
        return difference
    for app, digest in (old.get("sources") or {}).items():
        if new["sources"].get(app) != digest:
            return f"the source or manifest of {app} has changed"
    return describe_difference(old, new)


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its exclusive write lock."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(directory / ".lock", timeout=0, thread_local=False).acquire()
    except filelock.Timeout:
        raise UserError(f"{directory} is in use by another run") from None
    except OSError as error:
        raise UserError(f"{directory}: {error.strerror}") from None
    with lock:
        yield


class Folder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.screenshot_store = ScreenshotStore(self.path)
        self._records_path = self.path / "episodes.jsonl"
        self._retried_path = self.path / "retried.jsonl"
        self._charges_path = self.path / "charges.jsonl"

    def plan(self) -> Plan:
        if not (self.path / "run.json").is_file():
            raise UserError(f"{self.path} is not a run directory: it has no run.json")
        return serialization.load_model(Plan, self.path / "run.json")

    def records(self) -> list[Record]:
        """Return one record for each ended episode, in order of completion."""
        records = _read_jsonl(self._records_path, _RECORD_ADAPTER)
        return list(map(discard_interrupted_verdict, records))  # Release 0.1.0 stored some.

    def read_retried_records(self) -> list[Record]:
        """Return the `ungraded` records that a resume moved to retried.jsonl."""
        return list(_read_jsonl(self._retried_path, _RECORD_ADAPTER))

    def read_total_cost(self) -> float:
        return sum(charge.amount for charge in _read_jsonl(self._charges_path, _CHARGE_ADAPTER))

    def list_started_episodes(self) -> list[tuple[int, int]]:
        """Return the group and the sample of each episode that has a transcript."""
        paths = self.path.glob("episodes/*.jsonl")
        matches = (_TRANSCRIPT_NAME_PATTERN.fullmatch(path.name) for path in paths)
        return [(int(match[1]), int(match[2])) for match in matches if match]

    def read_events(self, job: Job) -> list[Event]:
        """Return the events of all attempts at `job`."""
        return list(_read_jsonl(self.get_episode_path(job, "jsonl"), _EVENT_ADAPTER))

    def has_multiple_attempts(self, job: Job) -> bool:
        """Search the transcript without parsing it, which is much faster than `read_events`."""
        path = self.get_episode_path(job, "jsonl")
        return path.exists() and path.read_bytes().count(b'"event": "started"') > 1

    def transcript(self, job: Job) -> Transcript:
        return Transcript.from_events([*self.read_events(job), PatchEvent(patch=self.patch(job))])

    def patch(self, job: Job) -> str:
        path = self.get_episode_path(job, "diff")
        return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""

    def get_episode_path(self, job: Job, suffix: str) -> Path:
        return self.path / "episodes" / f"{job.key}.{suffix}"

    @contextlib.contextmanager
    def open_run(self, plan: Plan) -> Iterator[None]:
        """Lock the directory and start or resume `plan`, moving `ungraded` records aside."""
        with lock_directory(self.path):
            with self._translate_write_errors():
                self._initialize_run(plan)
            yield

    def append_record(self, record: Record) -> None:
        with self._translate_write_errors():
            _append_line(self._records_path, record, durable=True)

    def append_charge(self, amount: float) -> None:
        with self._translate_write_errors():
            _append_line(self._charges_path, Charge(amount=amount))

    def record_event(self, job: Job, event: Event) -> None:
        with self._translate_write_errors():
            if isinstance(event, StartEvent | PatchEvent):
                patch = event.patch if isinstance(event, PatchEvent) else ""
                serialization.write_atomically(
                    self.get_episode_path(job, "diff"), patch.encode(errors="surrogateescape")
                )
            if not isinstance(event, PatchEvent):
                _append_line(
                    self.get_episode_path(job, "jsonl"),
                    self.screenshot_store.save_event_screenshots(event),
                )

    @contextlib.contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from None

    def _initialize_run(self, plan: Plan) -> None:
        if not (self.path / "run.json").exists() and not self._records_path.exists():
            serialization.save_model(plan, self.path / "run.json")
        stored_plan = self.plan()
        old, new = (
            item.model_dump(mode="json", exclude={"versions", *stored_plan.unknown_fields})
            for item in (stored_plan, plan)
        )
        if difference := _describe_plan_difference(old, new):
            raise UserError(f"{self.path} holds another run ({difference}); choose a new --out")
        records = self.records()
        for record in records:
            if record.outcome == "ungraded":
                _append_line(self._retried_path, record)
        graded_records = [record for record in records if record.outcome != "ungraded"]
        if len(graded_records) < len(records):
            serialization.write_atomically(
                self._records_path, b"".join(map(_serialize_line, graded_records))
            )
