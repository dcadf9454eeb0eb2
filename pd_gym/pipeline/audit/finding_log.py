"""An append-only JSON Lines log of findings, from which an interrupted audit resumes."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pd_gym.spec.serialization import FrozenModel, VersionedModel, read_text

AuditCheckName = Literal["strengthen", "mutant", "rewrite", "leak", "prefixes", "repeat"]


class AuditFinding(VersionedModel):
    check: AuditCheckName
    subject: str
    """A mask name or a task id."""
    key: str
    """The job's check and parameters, and a digest of its dependencies."""
    tried: dict[str, int] = {}
    """The number of attempts, by kind."""
    wrong: tuple[str, ...] = ()


def compute_job_key(
    check: AuditCheckName, parameters: object, dependencies: Iterable[FrozenModel]
) -> str:
    text = "".join(dependency.model_dump_json() for dependency in dependencies)
    return f"{check} {parameters} {hashlib.sha256(text.encode()).hexdigest()[:12]}"


class FindingLog:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path
        self.findings: dict[str, AuditFinding] = {}
        for line in read_text(path).splitlines():
            try:
                finding = AuditFinding.model_validate_json(line)
            except ValidationError:  # An empty line, or one truncated by a kill: the job reruns.
                continue
            self.findings[finding.key] = finding

    def append_finding(self, finding: AuditFinding) -> None:
        self.findings[finding.key] = finding
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{finding.model_dump_json()}")
