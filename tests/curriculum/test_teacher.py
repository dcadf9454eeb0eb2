import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import gymnasium
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.curriculum.order import shuffle_across_depths
from pd_gym.curriculum.teacher import Teacher
from pd_gym.errors import UserError
from pd_gym.spec.curriculum import Curriculum, StagedConfig
from pd_gym.spec.task import Task
from tests.rollout.lamps import generate_gold_actions


def build_task(depth: int, number: int = 0) -> Task:
    names = tuple(f"t{index}" for index in range(depth))
    chain = {"lineage": names, "targets": names, "masks": names}
    identity = {"id": f"toy.{depth}-{number}", "app": "toy"}
    return Task(**identity, kind="cumulative", scope="logic", statement="", **chain)


TASKS = [build_task(depth, number) for depth in range(1, 9) for number in range(10 - depth)]
KINDS = ["staged", "adaptive", "mixed"]


def simulate_training(teacher: Teacher, steps: range) -> list[Task]:
    """Simulate a learner that masters one more depth every 100 steps. Return the drawn tasks."""
    drawn_tasks = []
    for step in steps:
        drawn_tasks.append(task := teacher.draw(step))
        probability = 1 + step / 100 - task.depth
        teacher.observe(task, "pass" if random.Random(step).random() < probability else "fail")
    return drawn_tasks


def get_depth_probabilities(teacher: Teacher) -> dict[int, float]:
    probabilities = Counter()
    for task, probability in zip(teacher.tasks, teacher.chances().values(), strict=True):
        probabilities[task.depth] += probability
    return dict(+probabilities)


def test_staged_unlocks_depths_in_order_after_mastery():
    drawn_tasks = simulate_training(Teacher("staged", TASKS), range(900))
    first_steps = {}
    for step, task in enumerate(drawn_tasks):
        first_steps.setdefault(task.depth, step)
    assert list(first_steps) == list(range(1, 9))
    assert all(step > 100 * (depth - 2) + 40 for depth, step in first_steps.items() if depth > 1)


def test_staged_requires_full_window_at_threshold_then_reviews():
    teacher = Teacher("staged", [build_task(1), build_task(3), build_task(4)])
    for outcome in ["fail"] * 7 + ["pass"] * 13:
        teacher.observe(build_task(1), outcome)
    assert get_depth_probabilities(teacher) == {1: 1}
    teacher.observe(build_task(1), "pass")
    assert get_depth_probabilities(teacher) == pytest.approx({1: 0.2, 3: 0.8})
    for _ in range(19):
        teacher.observe(build_task(3), "pass")
        teacher.observe(build_task(1), "pass")
    assert 4 not in get_depth_probabilities(teacher)
    teacher.observe(build_task(3), "pass")
    assert get_depth_probabilities(teacher) == pytest.approx({1: 0.1, 3: 0.1, 4: 0.8})


def test_adaptive_tracks_depth_with_mixed_outcomes():
    drawn_tasks = simulate_training(Teacher("adaptive", TASKS), range(800))
    means = [
        mean(task.depth for task in drawn_tasks[index : index + 200])
        for index in range(0, 800, 200)
    ]
    assert means == pytest.approx([1.5, 3.5, 5.5, 7.5], abs=1)


def test_adaptive_prefers_task_with_mixed_outcomes():
    easy, mixed, hard = tasks = [build_task(1, number) for number in range(3)]
    teacher = Teacher("adaptive", tasks)
    for outcome in ["fail", "pass"] * 10:
        teacher.observe(easy, "pass")
        teacher.observe(mixed, outcome)
        teacher.observe(hard, "fail")
    chances = teacher.chances()
    assert chances[mixed.id] > 1.5 * max(chances[easy.id], chances[hard.id]) > 0


def test_mixture_draws_match_weights():
    drawn_tasks = simulate_training(Teacher("mixed", TASKS), range(2000))
    component_counts = Counter((task.depth > 1) + (task.depth > 4) for task in drawn_tasks[1000:])
    assert [component_counts[index] / 1000 for index in range(3)] == pytest.approx(
        [0.5, 0.3, 0.2], abs=0.04
    )


@pytest.mark.parametrize("kind", KINDS)
def test_restored_state_gives_same_draws_as_continuous_run(kind, tmp_path):
    state = tmp_path / "state.json"
    before = simulate_training(Teacher(kind, TASKS, state), range(170))
    after = simulate_training(Teacher(kind, TASKS, state), range(170, 300))
    assert before + after == simulate_training(Teacher(kind, TASKS), range(300))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(TASKS), st.sampled_from(["pass", "fail", "ungraded"]))))
def test_ungraded_outcome_does_not_change_state(kind, outcomes):
    full_teacher, graded_teacher = Teacher(kind, TASKS), Teacher(kind, TASKS)
    for task, outcome in outcomes:
        full_teacher.observe(task, outcome)
        if outcome != "ungraded":
            graded_teacher.observe(task, outcome)
    assert full_teacher.progress == graded_teacher.progress


def test_concurrent_teachers_lose_no_outcome(tmp_path):
    curriculum = Curriculum(window=100, staged=StagedConfig())

    def observe_passes(_):
        teacher = Teacher(curriculum, TASKS, tmp_path / "state.json")
        for _ in range(15):
            teacher.observe(TASKS[0], "pass")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(observe_passes, range(4)))
    assert len(Teacher(curriculum, TASKS, tmp_path / "state.json").progress.by_depth[1]) == 60


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.integers(1, 16))
def test_order_prefix_is_stratified_by_depth(seed, limit):
    order = shuffle_across_depths(TASKS, seed)
    assert Counter(order) == Counter(TASKS)
    assert (
        order == shuffle_across_depths(TASKS[::-1], seed) != shuffle_across_depths(TASKS, seed + 1)
    )
    counts = Counter(task.depth for task in order[:limit])
    assert {counts[depth] for depth in range(1, 9)} <= {limit // 8, limit // 8 + 1}


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("[staged]\ntreshold = 0.5", "the nearest is 'threshold'"),
        ("[staged]\n[adaptive]", "give one of"),
        ("[[mixture]]\nweight = 1\ndepth = 40", "no part of the mixture"),
        ("[[mixture]]\nweight = 1\napps = ['kanbam']", "the nearest is 'kanban'"),
    ],
)
def test_invalid_curriculum_file_raises_user_error(text, expected_error, tmp_path):
    (tmp_path / "custom.toml").write_text(text)
    with pytest.raises(UserError, match=expected_error):
        Teacher(str(tmp_path / "custom.toml"), TASKS)


@pytest.mark.integration
def test_envs_with_shared_state_advance_together(lamps, tmp_path):
    (tmp_path / "quick.toml").write_text("window = 1\n[staged]\nreview = 0")
    curriculum_options = {
        "curriculum": str(tmp_path / "quick.toml"),
        "curriculum_state": tmp_path / "s.json",
    }
    depths = []
    for repaired in (False, True, False):
        with gymnasium.make("pd_gym/Repair-v0", apps=["lamps"], **curriculum_options) as env:
            depths.append(env.reset(seed=0)[1]["depth"])
            for action in [
                *(generate_gold_actions(lamps[0]) if repaired else ()),
                {"name": "submit"},
            ]:
                env.step(action)
    assert depths == [1, 1, 2]
