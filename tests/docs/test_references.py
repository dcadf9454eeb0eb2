"""The manual's links, source paths, dotted names and task counts are correct."""

import pkgutil
import re

import pytest

from pd_gym.spec import catalog

from .markdown_examples import PAGE_PATHS, REPOSITORY_ROOT

README_TEXT = PAGE_PATHS["README.md"].read_text()


def get_heading_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_readme_links_to_every_page():
    paths = [path.relative_to(REPOSITORY_ROOT) for path in PAGE_PATHS.values()]
    assert [path.name for path in paths if f"]({path})" not in README_TEXT] == ["README.md"]


@pytest.mark.parametrize("page", PAGE_PATHS)
def test_link_targets_exist(page):
    page_path = PAGE_PATHS[page]
    for link, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page_path.read_text()):
        target_path = page_path.parent / (link or page)
        assert target_path.exists(), link
        assert not anchor or anchor in get_heading_anchors(target_path), f"{link}#{anchor}"


@pytest.mark.parametrize("page", PAGE_PATHS)
def test_source_paths_and_dotted_names_exist(page):
    text = PAGE_PATHS[page].read_text()
    paths = re.findall(r"\b(?:pd_gym|scripts|tests|examples)/[a-z_][\w/.-]*\w", text)
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
    for dotted_name in re.findall(r"`(pd_gym(?:\.\w+)+)", text):
        pkgutil.resolve_name(dotted_name)


def test_architecture_page_matches_the_package():
    package_directory = REPOSITORY_ROOT / "pd_gym"
    text = PAGE_PATHS["architecture.md"].read_text()
    paths = set(re.findall(r"`(\w+/[\w/.]*|\w+\.py)`", text)) - {"pd_gym/"}
    assert [path for path in paths if not (package_directory / path).exists()] == []
    packages = {f"{path.parent.name}/" for path in package_directory.glob("*/__init__.py")}
    modules = {path.name for path in package_directory.glob("*.py")}
    assert (packages | modules) - paths == set()


def test_app_table_and_readme_have_current_counts(monkeypatch):
    monkeypatch.delenv("PD_GYM_PATH", raising=False)
    table = PAGE_PATHS["apps.md"].read_text()
    for app in map(catalog.get_app, {task.app for task in catalog.tasks()}):
        depth = max(task.depth for task in app.tasks.values())
        targets = {target for task in app.tasks.values() for target in task.targets}
        counts = rf"\| {len(app.traces)} \| \d+ \| {len(targets)} \| {len(app.tasks)} \| {depth} \|"
        assert re.search(rf"^\| `{app.name}` .*{counts}$", table, re.M), "run scripts/corpus.py"
    assert f"{len(catalog.tasks()):,} repair tasks" in README_TEXT, "run scripts/corpus.py"
