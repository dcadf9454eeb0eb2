"""The output and exit code of `pd-gym doctor`."""

import pytest
from typer.testing import CliRunner

from pd_gym.browser import chromium
from pd_gym.cli import cli, doctor
from pd_gym.errors import UserError
from pd_gym.runtime.install.installer import install_app
from pd_gym.sandbox import backend, box, bubblewrap
from pd_gym.spec import catalog
from tests.docs.markdown_examples import read_documented_commands

pytestmark = pytest.mark.integration

MANIFEST = 'format = 1\nabout = "x"\n[[service]]\ncommand = "x"\nport = 8000\n'


@pytest.fixture(autouse=True)
def apps_directory(tmp_path, monkeypatch):
    """The only apps directory, in a process whose sandbox backends are reset."""
    backends = {}
    monkeypatch.setattr(backend, "_get_backend_cache", lambda: backends)
    monkeypatch.setattr(box, "_started_backends", set())
    monkeypatch.setattr(catalog, "DATA_DIRECTORY", tmp_path)
    monkeypatch.delenv("PD_GYM_PATH", raising=False)
    return tmp_path / "envs"


@pytest.fixture
def unreachable_docker(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


@pytest.fixture
def failing_bubblewrap(monkeypatch):
    script = "echo 'bwrap: setting up uid map: Permission denied' >&2"
    monkeypatch.setattr(bubblewrap, "_build_command", lambda _: ["sh", "-c", script])


def run_doctor(*arguments):
    result = CliRunner().invoke(cli, ["doctor", *arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_all_checks_pass(docker_client):
    exit_code, output = run_doctor()
    assert exit_code == 0, output
    for subject in ("browser", "bubblewrap", "docker"):
        assert f"ok    {subject}: " in output


def test_docker_is_required_only_when_selected(unreachable_docker):
    (_, *default_arguments), (_, *docker_arguments) = read_documented_commands(
        "sandboxes.md", "doctor"
    )
    exit_code, output = run_doctor(*default_arguments)
    assert exit_code == 0 and "note  docker: " in output and "fix: start Docker" in output
    exit_code, output = run_doctor(*docker_arguments)
    assert exit_code == 1 and "FAIL  docker: " in output


def test_bubblewrap_is_optional_when_docker_is_selected(docker_client, failing_bubblewrap):
    exit_code, output = run_doctor("--sandbox", "docker")
    assert exit_code == 0 and "note  bubblewrap: " in output


def test_apparmor_restriction_is_detected(
    unreachable_docker, failing_bubblewrap, tmp_path, monkeypatch
):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    browser = tmp_path / "chromium"
    browser.write_text("#!/bin/sh\necho 'No usable sandbox!' >&2\n")
    browser.chmod(0o755)
    monkeypatch.setattr(doctor, "SYSCTL_DIRECTORY", tmp_path)
    monkeypatch.setattr(chromium, "find_chromium_executable", lambda: str(browser))
    exit_code, output = run_doctor()
    assert exit_code == 1
    assert output.count("FAIL") == 3
    assert output.count("sysctl -w kernel.apparmor_restrict_unprivileged_userns=0") == 2
    assert "run pd-gym doctor" not in output


def test_each_app_is_loaded(unreachable_docker, apps_directory):
    for name in ("doctor-broken", "doctor-new", "doctor-ready"):
        (apps_directory / name / "traces").mkdir(parents=True)
        (apps_directory / name / "app.toml").write_text(MANIFEST)
    (apps_directory / "doctor-broken/traces/cut.json").write_text("{")
    (apps_directory / "doctor-ready" / "source").mkdir()
    install_app(catalog.get_app("doctor-ready"))
    exit_code, output = run_doctor()
    assert exit_code == 1
    assert "FAIL  app doctor-broken: " in output and "cut.json" in output
    assert "ok    app doctor-new: 0 traces, 0 masks, 0 tasks; not installed" in output
    assert "ok    app doctor-ready: 0 traces, 0 masks, 0 tasks; installed" in output


def test_missing_program_error_names_package(unreachable_docker, apps_directory):
    for name, program in (("has", "/usr/b*/env"), ("lacks", "/usr/lib/absent/*/server")):
        (apps_directory / name).mkdir(parents=True)
        (apps_directory / name / "app.toml").write_text(
            f'programs = {{ "{program}" = "kit" }}\n{MANIFEST}'
        )
    exit_code, output = run_doctor()
    assert exit_code == 1 and "ok    programs of has: /usr/bin/env\n" in output
    assert "FAIL  programs of lacks: " in output and "fix: sudo apt install kit\n" in output
    with pytest.raises(UserError, match=r"absent/\*/server; install the package kit"):
        install_app(catalog.get_app("lacks"))
