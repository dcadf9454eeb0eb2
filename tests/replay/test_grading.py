"""The verdict and the reward of a repair's lineage."""

import pytest

from pd_gym.masking import spans
from pd_gym.spec.trace import VARIANT_COUNT
from tests.replay.pantry import apply_replacements, create_task_grader
from tests.replay.support import get_stage_results, grade_tree

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]


def restore_targets(grader, count):
    masks = grader.installed_app.app.get_masks(grader.task)
    return spans.apply_masks(grader.installed_app.source, masks[count:])


@pytest.mark.parametrize("count", range(3))
def test_partial_repair_gives_reward_0_and_proportional_chain(count):
    grader = create_task_grader("pantry.all")
    verdict = grade_tree(grader, restore_targets(grader, count))
    assert (verdict.outcome, verdict.reward, verdict.chain) == ("fail", 0, count / 3)
    assert verdict.failure.trace == grader.task.targets[count]


@pytest.mark.parametrize(("preset", "partial"), [("binary", 0), ("paper", 0), ("chain", 1 / 3)])
def test_preset_scores_partial_and_complete_repairs(preset, partial):
    grader = create_task_grader("pantry.all")
    verdict = grade_tree(grader, restore_targets(grader, 1), preset)
    assert verdict.reward == partial
    assert get_stage_results(verdict) == {
        "add": "target pass",
        "tick": "target fail",
        "raise": "bridge not_run",
        "remove": "target not_run",
    }
    complete_verdict = grade_tree(grader, restore_targets(grader, 3), preset)
    assert (complete_verdict.outcome, complete_verdict.reward, complete_verdict.chain) == (
        "pass",
        1,
        1,
    )


def test_later_target_scores_0_without_earlier_target():
    grader = create_task_grader("pantry.all")
    tree = spans.apply_masks(grader.installed_app.source, [grader.installed_app.app.masks["add"]])
    assert grade_tree(grader, tree, "chain").reward == 0


def test_hard_coded_output_passes_only_its_variant():
    grader = create_task_grader("pantry.add")
    tree = apply_replacements(
        grader.installed_app.source, ('"name": name', '"name": NAMES[len(items)]')
    )
    tree = apply_replacements(tree, ("STORE = ", 'NAMES = ["Apricots", "Walnuts"]\nSTORE = '))
    assert [
        grade_tree(grader, tree, "paper", variant).reward for variant in range(VARIANT_COUNT)
    ] == [1, 0, 0]


def test_output_of_all_variants_passes_no_variant():
    grader = create_task_grader("pantry.add")
    names = '["Apricots Lentils Mustard", "Walnuts Oregano Vinegar"][len(items)]'
    tree = apply_replacements(grader.installed_app.source, ('"name": name', f'"name": {names}'))
    assert [
        grade_tree(grader, tree, "paper", variant).reward for variant in range(VARIANT_COUNT)
    ] == [0, 0, 0]


ALTERNATIVE_REPAIRS = {
    "other classes, wrappers and endpoints": [
        ('className: "item"', 'className: "row card"'),
        ('make("p", {}, item.name)', 'make("div", {}, make("h3", {}, make("b", {}, item.name)))'),
        ('<ul id="list"></ul>', '<section><div class="x"><ol id="list"></ol></div></section>'),
        ("/api/items", "/v2/things"),
        ("items.json", "kept.db"),
    ],
    "a slow reply": [
        ("        items = load()\n", "        time.sleep(0.4)\n        items = load()\n")
    ],
    "a 700 ms timer": [
        ('  $("list").repl', '  await new Promise((go) => setTimeout(go, 700));\n  $("list").repl')
    ],
}


@pytest.mark.parametrize("repair_name", ALTERNATIVE_REPAIRS)
def test_alternative_implementation_passes(repair_name):
    grader = create_task_grader("pantry.remove")
    verdict = grade_tree(
        grader, apply_replacements(grader.installed_app.source, *ALTERNATIVE_REPAIRS[repair_name])
    )
    assert verdict.failure is None and verdict.reward == 1


@pytest.mark.parametrize(
    ("edit", "expected_reason"),
    [
        (("def load():", "def load(:"), "SyntaxError"),
        (("        items = load()\n", "        __import__('os')._exit(1)\n"), "server ended"),
    ],
)
def test_crash_caused_by_repair_gives_fail(edit, expected_reason):
    grader = create_task_grader("pantry.add")
    verdict = grade_tree(grader, apply_replacements(grader.installed_app.source, edit), "paper")
    assert (verdict.outcome, verdict.reward) == (
        "fail",
        0,
    ) and expected_reason in verdict.failure.reason
