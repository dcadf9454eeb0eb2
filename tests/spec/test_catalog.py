import os
import shutil

import numpy as np
import pytest

from pd_gym.errors import UserError
from pd_gym.spec import catalog, serialization
from pd_gym.spec.task import Task, TaskList
from pd_gym.spec.trace import Step, Trace
from tests.rollout.lamps import APPS_DIRECTORY

DEPTHS = {"shop.cart": 1, "shop.checkout": 2, "shop.refund": 9, "shop.flaky": 1}


def add_app(directory):
    directory.mkdir(parents=True)
    (directory / "app.toml").write_text('about = "Ours"\n[[service]]\ncommand = "x"\nport = 8000')
    return directory


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("PD_GYM_PATH", os.pathsep.join([str(tmp_path), str(tmp_path / "more")]))
    common = {"app": "shop", "kind": "atomic", "scope": "logic", "lineage": (), "statement": ""}
    tasks = [
        Task(id=task_id, targets=("t",) * depth, masks=("m",), **common)
        for task_id, depth in DEPTHS.items()
    ]
    task_list = TaskList(tasks=tuple(tasks), withdrawn={"shop.flaky": "it passes unrepaired"})
    serialization.save_model(task_list, add_app(tmp_path / "shop") / "tasks.json")
    return catalog.get_app("shop")


@pytest.mark.parametrize(
    ("depth", "ids"),
    [
        (None, ["shop.cart", "shop.checkout", "shop.refund"]),
        (2, ["shop.checkout"]),
        (np.int64(2), ["shop.checkout"]),
        ((2, 9), ["shop.checkout", "shop.refund"]),
        ([1, 2], ["shop.cart", "shop.checkout"]),
    ],
)
def test_tasks_filter_by_depth(depth, ids):
    assert [task.id for task in catalog.tasks(["shop", "shop"], depth)] == ids


def test_suite_loads_from_path(tmp_path):
    (path := tmp_path / "mine.toml").write_text('tasks = ["shop.refund"]')
    for suite in (path, str(path)):
        assert [task.id for task in catalog.tasks("shop", suite=suite)] == ["shop.refund"]


def test_earlier_search_directory_overrides_later_and_bundled(tmp_path):
    add_app(tmp_path / "more" / "shop")
    add_app(tmp_path / "more" / "kanban")
    assert catalog.get_app("shop").directory == tmp_path / "shop"
    assert catalog.get_app("kanban").manifest.about == "Ours"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: catalog.get_app("shopp"), "unknown app 'shopp'; the nearest is 'shop'"),
        (
            lambda: catalog.get_task("shop.crat"),
            "unknown task 'shop.crat'; the nearest is 'shop.cart'",
        ),
        (lambda: catalog.get_task("shp.refund"), "the nearest is 'shop.refund'"),
        (lambda: catalog.get_task(3), "unknown task"),
        (lambda: catalog.get_task("shop.flaky"), "was withdrawn: it passes unrepaired"),
        (lambda: catalog.tasks("shop", 12), "no task has depth 12; the nearest is 9"),
        (lambda: catalog.tasks("shop", (4, 8)), "no task has depth 4 to 8; the nearest is 9"),
        (lambda: catalog.tasks("shop", "12"), "depth is a number or a pair"),
        (lambda: catalog.tasks("shop", (1, 2, 3)), "depth is a number or a pair"),
        (lambda: catalog.tasks("shop", suite="smoek"), "the nearest is 'smoke'"),
        (lambda: catalog.load_reward("chian"), "unknown reward 'chian'; the nearest is 'chain'"),
        (
            lambda: catalog.get_app("shop").get_masks(catalog.get_task("shop.cart")),
            "unknown mask of shop",
        ),
    ],
)
def test_unknown_name_error_suggests_nearest(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_app_without_tasks_error_names_mine_and_craft(tmp_path):
    add_app(tmp_path / "blog")
    with pytest.raises(UserError, match="no tasks for blog; run pd-gym mine and craft"):
        catalog.tasks(["blog"])


def test_get_lineage_orders_ancestors_and_rejects_cycles(shop):
    for name, parent in {"a": None, "b": "a", "c": "b", "x": "y", "y": "x", "lost": "q"}.items():
        trace = Trace(name=name, parent=parent, purpose="", origin="", steps=(Step(action="back"),))
        serialization.save_model(trace, shop.directory / "traces" / f"{name}.json")
    assert [trace.name for trace in shop.get_lineage("c")] == ["a", "b", "c"]
    with pytest.raises(UserError, match="its own ancestor"):
        shop.get_lineage("x")
    with pytest.raises(UserError, match="unknown trace of shop 'q'"):
        shop.get_lineage("lost")


def test_tasks_of_renamed_copy_are_rejected(tmp_path):
    copy = shutil.copytree(APPS_DIRECTORY / "lamps", tmp_path / "lights")
    with pytest.raises(UserError, match="a directory named 'lamps'; run pd-gym craft lights"):
        catalog.App(copy).get_tasks("repair")


@pytest.mark.parametrize(
    ("command", "message"), [("python 'x", "No closing quot"), (" ", "is blank")]
)
def test_unparsable_service_command_is_rejected(tmp_path, command, message):
    (tmp_path / "app.toml").write_text(
        f'about = ""\n[[service]]\ncommand = "{command}"\nport = 8000'
    )
    with pytest.raises(UserError, match=f"service.0: .*{message}"):
        _ = catalog.App(tmp_path).manifest
