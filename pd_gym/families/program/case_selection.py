"""Selection of the cases that distinguish a working program from a stub."""

import re
import time
from collections.abc import Mapping, Sequence

from pd_gym.families.program.result import ProgramResult, average_results, describe_difference
from pd_gym.spec.program import Case
from pd_gym.spec.serialization import VersionedModel

CASES_PER_USAGE_CASE = 10
"""At most one case in this many may be a help or error message."""
CASES_PER_EQUAL_RESULT = 25
"""At most one case in this many may have the same result, so constant output scores little."""

_HELP_FLAGS = {"--help", "--version", "--usage"}
_USAGE_PATTERN = re.compile(r"\busage\b", re.IGNORECASE)
_SHORT_USAGE_PATTERN = re.compile(
    r"\b(version|copyright|invalid|unknown|unrecognized)\b", re.IGNORECASE
)


class CaseSelection(VersionedModel):
    expected: dict[str, ProgramResult] = {}
    usage: tuple[str, ...] = ()
    """The names in `expected` whose result is a help or error message."""
    dropped: dict[str, str] = {}
    """The rejection reason, by case name."""


def is_usage_case(case: Case, result: ProgramResult) -> bool:
    """Return whether a program that only parses its options might pass `case`."""
    has_failed = result.status not in (0, None) and not (result.stdout or result.files)
    is_short = len(result.text) < 1000 and not (case.input or case.files)
    usage_match = _USAGE_PATTERN.search(result.text) or (
        is_short and _SHORT_USAGE_PATTERN.search(result.text)
    )
    return bool(case.usage or has_failed or usage_match or _HELP_FLAGS.intersection(case.args))


def _get_rejection_reason(case: Case, runs: Sequence[ProgramResult], result: ProgramResult) -> str:
    if not runs[-1].ended_normally:
        return f"the reference ends abnormally: {runs[-1].ending_description}"
    if difference := next(filter(None, (describe_difference(result, run) for run in runs)), ""):
        return f"it is nondeterministic: {difference}"
    if not (result.status or result.text or result.files or result.is_animated):
        return "a program that does nothing would pass it"
    year_pattern = re.compile(rf"(?<![\d.]){time.gmtime().tm_year}(?!\d)")
    if year_pattern.search(result.text) and not year_pattern.search(case.model_dump_json()):
        return "its output contains the current year, so it depends on the date"
    return ""


def select_cases(
    cases: Mapping[str, Case], runs: Mapping[str, Sequence[ProgramResult]]
) -> CaseSelection:
    """Drop unusable cases, then the last ones of each category that exceeds its limit."""
    expected = {name: average_results(runs[name]) for name in cases}
    dropped = {
        name: reason
        for name in cases
        if (reason := _get_rejection_reason(cases[name], runs[name], expected[name]))
    }
    while True:  # Dropping a case raises the fraction of the others.
        expected = {name: result for name, result in expected.items() if name not in dropped}
        usage = [name for name in expected if is_usage_case(cases[name], expected[name])]
        excess = dict.fromkeys(
            usage[len(expected) // CASES_PER_USAGE_CASE :],
            "help and error cases are limited to 10%",
        )
        excess = (
            dict.fromkeys(_find_excess_duplicates(expected), "too many cases have this result")
            or excess
        )
        if not excess:
            return CaseSelection(expected=expected, usage=tuple(usage), dropped=dropped)
        dropped |= excess


def _find_excess_duplicates(results: Mapping[str, ProgramResult]) -> list[str]:
    retained: dict[str, ProgramResult] = {}
    for name, result in results.items():
        equal_count = sum(
            not describe_difference(retained_result, result)
            for retained_result in retained.values()
        )
        if equal_count < max(len(results) // CASES_PER_EQUAL_RESULT, 1):
            retained[name] = result
    return [name for name in results if name not in retained]
