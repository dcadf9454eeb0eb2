"""Tests of the ancestor ablation in scripts/corpus.py."""

import runpy

import pytest

from pd_gym.spec import catalog
from tests.engine_support import run_coroutine

from .support import REPOSITORY_ROOT


@pytest.mark.integration
def test_ancestor_ablation_finds_required_ancestors_and_caches_results(
    pantry, tmp_path, monkeypatch
):
    corpus = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "corpus.py"))
    task, cache_path = catalog.get_task("pantry.all"), tmp_path / "omissions.json"
    required_flags = run_coroutine(corpus["AncestorAblation"](cache_path).check_ancestors(task))
    # `raise` is observed to move the ticked item. `remove` has the same result in either order.
    assert required_flags == [True, True, False]  # Add, tick, raise.
    monkeypatch.delattr(corpus["AncestorAblation"], "_replay_without_stage")
    assert (
        run_coroutine(corpus["AncestorAblation"](cache_path).check_ancestors(task))
        == required_flags
    )
