"""The `visual` preset."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH
from pd_gym.errors import CrashError
from pd_gym.replay import visual_similarity
from pd_gym.replay.visual_similarity import ImageFeatures
from pd_gym.spec import catalog
from tests.engine_support import run_coroutine
from tests.replay.pantry import apply_replacements, create_task_grader

BLOCKS = st.lists(
    st.tuples(st.integers(0, VIEWPORT_WIDTH - 200), st.integers(0, VIEWPORT_HEIGHT - 99)),
    max_size=9,
)


def draw_blocks(blocks):
    image, file = Image.new("RGB", (VIEWPORT_WIDTH, VIEWPORT_HEIGHT), "white"), io.BytesIO()
    for x, y in blocks:
        ImageDraw.Draw(image).rectangle((x, y, x + 200, y + 99), "navy")
    image.save(file, "jpeg")
    return ImageFeatures.from_screenshot(file.getvalue())


@settings(max_examples=10)
@given(BLOCKS, BLOCKS)
def test_similarity_is_bounded_and_low_for_blank_page(first, second):
    first_features, second_features = draw_blocks([(40, 40), *first]), draw_blocks(second)
    assert first_features.compute_similarity(first_features) == 1
    assert 0 <= first_features.compute_similarity(second_features) <= 1
    assert first_features.compute_similarity(draw_blocks([])) < 0.2


def grade_tree(grader, tree, preset="visual"):
    return run_coroutine(grader.grade_submission(tree, 0, catalog.load_reward(preset)))


@pytest.mark.integration
def test_gold_scores_1_and_a_broken_layout_less():
    task = min(catalog.tasks(["kanban"], depth=1), key=lambda t: abs(len(t.lineage) - 3))
    grader = create_task_grader(task.id)
    preset = catalog.load_reward("visual").model_copy(update={"guards": False})
    gold = run_coroutine(grader.grade_submission(grader.gold_files, 0, preset))
    assert (gold.outcome, gold.visual, gold.reward) == ("pass", 1, 1)

    unstyled_files = apply_replacements(grader.gold_files, ("display: flex", "display: block"))
    broken = run_coroutine(grader.grade_submission(unstyled_files, 0, preset))
    assert broken.outcome == "pass" and broken.visual < 0.8
    assert broken.reward == pytest.approx(0.5 + broken.visual / 2)


@pytest.mark.integration
def test_failing_repair_scores_0_and_other_presets_skip_screenshots(pantry, monkeypatch):
    grader = create_task_grader("pantry.tick")
    masked = grade_tree(grader, grader.initial_files)
    assert (masked.outcome, masked.visual, masked.reward) == ("fail", 1, 0)
    monkeypatch.delattr(visual_similarity, "capture_features")
    assert grade_tree(grader, grader.gold_files, "paper").model_dump(
        include={"reward", "visual"}
    ) == {
        "reward": 1,
        "visual": None,
    }


@pytest.mark.integration
def test_reference_screenshot_crash_gives_ungraded(pantry, monkeypatch):
    async def raise_crash(*_):
        raise CrashError("screenshot failed")

    monkeypatch.setattr(visual_similarity, "_populate_feature_cache", raise_crash)
    visual_similarity._get_feature_cache.cache_clear()
    grader = create_task_grader("pantry.add")
    assert grade_tree(grader, grader.gold_files).outcome == "ungraded"
