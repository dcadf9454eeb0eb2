from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from pd_gym.families.program.case_selection import select_cases
from pd_gym.families.program.result import ProgramResult
from pd_gym.spec.program import Case


@given(st.integers(0, 60), st.integers(0, 30), st.lists(st.integers(0, 2), max_size=30))
def test_select_cases_limits_errors_and_equal_results(functional_count, error_count, constant_ids):
    results = [ProgramResult(ending="exit", status=2, stderr=f"no {n}") for n in range(error_count)]
    results += [ProgramResult(ending="exit", status=0, stdout=f"same {n}") for n in constant_ids]
    results += [
        ProgramResult(ending="exit", status=0, stdout=f"work {n}") for n in range(functional_count)
    ]
    runs = {str(index): [result] for index, result in enumerate(results)}
    selection = select_cases(dict.fromkeys(runs, Case()), runs)
    expected = list(selection.expected.values())
    assert sorted([*selection.expected, *selection.dropped]) == sorted(runs)
    assert sum(result.stdout.startswith("work") for result in expected) == functional_count
    assert sum(result.status == 2 for result in expected) <= len(expected) / 10
    assert max(Counter(r.text for r in expected).values(), default=0) <= max(len(expected) / 25, 1)
