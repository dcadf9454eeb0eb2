"""An app's error rates, and the tasks to withdraw from the catalog."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pd_gym.pipeline.audit.finding_log import AuditCheckName, AuditFinding
from pd_gym.spec.serialization import FrozenModel, VersionedModel
from pd_gym.spec.task import Task

MAX_WITHDRAWN_FRACTION = 0.1


class AuditErrorRate(FrozenModel):
    tried: dict[str, int]
    wrong: int

    @property
    def total_count(self) -> int:
        return sum(self.tried.values())


class AuditSummary(VersionedModel):
    """The result of an app's audit. `rates` include the tasks that fail."""

    app: str
    rates: dict[AuditCheckName, AuditErrorRate]
    tasks: dict[str, tuple[str, ...]]
    """The failure reasons of each task; empty if it passes."""

    @property
    def failed_tasks(self) -> dict[str, str]:
        return {task: reasons[0] for task, reasons in self.tasks.items() if reasons}

    def compute_withdrawn_tasks(self, previously_withdrawn: dict[str, str]) -> dict[str, str]:
        """Add the failed tasks. Reinstate a task only if the check that withdrew it ran again."""
        executed_prefixes = tuple(
            f"{check}: " for check, rate in self.rates.items() if rate.total_count
        )
        still_withdrawn = {
            task_id: reason
            for task_id, reason in previously_withdrawn.items()
            if task_id not in self.tasks or not reason.startswith(executed_prefixes)
        }
        return still_withdrawn | self.failed_tasks


def _is_disqualifying_finding(finding: AuditFinding) -> bool:
    """Return whether `finding` withdraws a task. For mutants, at least two and most must pass."""
    if finding.check == "mutant":
        return len(finding.wrong) > 1 and 2 * len(finding.wrong) > sum(finding.tried.values())
    return bool(finding.wrong)


def summarize_findings(
    app_name: str, tasks: Sequence[Task], findings: Sequence[AuditFinding]
) -> AuditSummary:
    attempt_counts: dict[AuditCheckName, Counter[str]] = defaultdict(Counter)
    error_counts: Counter[AuditCheckName] = Counter()
    reasons_by_subject: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        attempt_counts[finding.check].update(finding.tried)
        error_counts[finding.check] += len(finding.wrong)
        if _is_disqualifying_finding(finding):
            reasons_by_subject[finding.subject] += [
                f"{finding.check}: {text}" for text in finding.wrong
            ]
    return AuditSummary(
        app=app_name,
        rates={
            check: AuditErrorRate(tried=counts, wrong=error_counts[check])
            for check, counts in attempt_counts.items()
        },
        tasks={
            task.id: tuple(
                reason for name in (task.id, *task.masks) for reason in reasons_by_subject[name]
            )
            for task in tasks
        },
    )
