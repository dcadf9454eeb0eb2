"""A resume must use the settings and the app with which the run started."""

import shutil

import pytest

from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.rollout.pool import Pool
from pd_gym.rollout.run import Run
from pd_gym.spec import catalog
from tests.rollout.lamps import APPS_DIRECTORY


def create_run(path, **settings):
    return Run(path, Pool("noop", Settings(**settings)), catalog.tasks(["lamps"]))


def open_and_close_run(run):
    with run.folder.open_run(run.plan):
        pass


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"prerequisites": True}, "prerequisites is False, not True"),
        ({"diffs": True}, "diffs is False, not True"),
        ({"compare": False}, "compare is True, not False"),
    ],
)
def test_resume_with_changed_setting_names_it(lamps, tmp_path, settings, expected_error):
    open_and_close_run(create_run(tmp_path))
    with pytest.raises(UserError, match=expected_error):
        next(create_run(tmp_path, **settings).play())


@pytest.mark.parametrize(
    ("file_name", "prefix"),
    [("source/index.html", "<!-- changed -->\n"), ("app.toml", 'start = "/index.html"\n')],
)
def test_resume_after_app_change_names_app(tmp_path, monkeypatch, file_name, prefix):
    def select_app_copy(name, prefix):
        """Use a new directory each time, because the catalog caches apps by path."""
        path = shutil.copytree(APPS_DIRECTORY, tmp_path / name) / "lamps" / file_name
        path.write_text(prefix + path.read_text())
        monkeypatch.setenv("PD_GYM_PATH", str(tmp_path / name))

    for name in ("original", "identical"):
        select_app_copy(name, "")
        open_and_close_run(create_run(tmp_path / "run"))
    select_app_copy("changed", prefix)
    with pytest.raises(UserError, match="the source or manifest of lamps has changed"):
        next(create_run(tmp_path / "run").play())
