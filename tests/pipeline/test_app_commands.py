"""Tests of `pd-gym app new` and `pd-gym app check`."""

import shutil

import pytest

from pd_gym.pipeline.mine.check import check_app
from pd_gym.runtime.install.installer import install_app
from pd_gym.runtime.install.source import write_tree
from pd_gym.spec.catalog import DATA_DIRECTORY, App
from tests.engine_support import get_resources, run_coroutine

from .support import APPS_DIRECTORY, STATIC_SERVER_COMMAND, build_file_tree, create_app, run_cli

pytestmark = pytest.mark.integration

PAGE = "<button>Go</button>"


def get_check_errors(app):
    async def collect_errors(installed_app):
        results = check_app(installed_app, get_resources().session_factory)
        return {subject: error async for subject, error in results if error}

    return run_coroutine(collect_errors(install_app(app)))


def test_source_snapshot_excludes_secrets_and_survives_directory_removal(home, tmp_path):
    project, included_files = tmp_path / "my project", {"index.html": PAGE, ".gitignore": "*.log"}
    excluded_files = {".env": "KEY=1", "debug.log": "x", "tests/test_it.py": "x", ".git/HEAD": "x"}
    write_tree(build_file_tree(included_files | excluded_files), project)
    run_cli(home, "app", "new", "mine", "--folder", project)
    assert install_app(App(home / "mine")).source == build_file_tree(included_files)
    write_tree(build_file_tree({"index.html": "<h1>Changed</h1>", "new.js": "x"}), project)
    assert install_app(App(home / "mine")).source == build_file_tree(included_files)
    shutil.rmtree(project)
    assert "ok    shows a page" in run_cli(home, "app", "check", "mine").stdout


def test_check_passes_for_npm_package_subdirectory(home):
    assert "ok    resets and repeats itself" in run_cli(home, "app", "check", "todomvc").stdout
    source = install_app(App(DATA_DIRECTORY / "envs" / "todomvc")).source
    assert "js/controller.js" in source
    assert not any("react" in path or "backbone" in path for path in source)


def test_check_starts_and_resets_second_service():
    """The page counts its visits, so it repeats itself only if Redis loses its data."""
    assert (
        "ok    resets and repeats itself"
        in run_cli(APPS_DIRECTORY, "app", "check", "visits").stdout
    )


def test_check_reports_startup_error(home):
    create_app(home, {"server.py": "import flusk"}, "python server.py")
    output = run_cli(home, "app", "check", "sample", status=1).stdout
    assert (
        "FAIL" in output
        and "No module named 'flusk'" in output
        and "fix `build` or `service`" in output
    )
    last_line = run_cli(home, "mine", "sample", status=2).stderr.splitlines()[-1]
    assert last_line.endswith("before it opened port 8000; run pd-gym app check sample")


def build_server_script(preamble):
    return f"{preamble}\nimport http.server as s\ns.test(s.SimpleHTTPRequestHandler, port=8000)"


@pytest.mark.parametrize(
    ("files", "extra_toml", "subject", "expected_hint"),
    [
        ({"index.html": PAGE}, 'start = "/gone"', "shows a page", "/gone is an error page; set"),
        ({"index.html": "<div></div>"}, "", "shows a page", "nothing to act on; set `start`"),
        (
            {"index.html": PAGE, "run.py": build_server_script("open('data.db', 'w').write('x')")},
            "",
            "keeps its data in /state",
            "it wrote data.db; move data to /state",
        ),
        (
            {
                "run.py": build_server_script(
                    "import os; os.chdir('/state')\n"
                    "started = open('/proc/sys/kernel/random/uuid').read()\n"
                    f"open('index.html', 'w').write('{PAGE}<p>' + started)"
                )
            },
            "",
            "resets and repeats itself",
            "use the language's standard random number generator",
        ),
    ],
    ids=["error page", "empty page", "writes into its source", "does not repeat"],
)
def test_check_reports_fix_hint(home, files, extra_toml, subject, expected_hint):
    errors = get_check_errors(
        create_app(
            home, files, "python run.py" if "run.py" in files else STATIC_SERVER_COMMAND, extra_toml
        )
    )
    assert list(errors) == [subject]
    assert expected_hint in errors[subject]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("app new Shop --npm a@1", "invalid app name 'Shop'"),
        ("app new shop", "give one of --folder, --pypi and --npm"),
        ("app new shop --npm a@1 --pypi a==1", "give only one of"),
        ("app new sample --npm a@1", "already exists"),
        ("mine sample --explorer crawlr", "the nearest is 'crawler'"),
        ("mine sample --explorer openai:m", "needs --base-url"),
        ("craft sample", "has no traces; run pd-gym mine sample"),
        ("craft sample --model big", "invalid model 'big': expected openai:MODEL"),
    ],
)
def test_invalid_arguments_print_one_error_line(home, arguments, message):
    create_app(home, {"index.html": PAGE})
    (line,) = run_cli(home, *arguments.split(), status=2).stderr.splitlines()
    assert message in line
