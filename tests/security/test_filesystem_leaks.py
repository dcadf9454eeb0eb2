"""The removed code, the traces and the host's secrets are absent from the agent's sandbox."""

import hashlib
import os
import py_compile
import shutil
import subprocess
import zipfile

import pytest

import pd_gym
from pd_gym import cache
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from tests.engine_support import run_coroutine

from .memo import APP_DIRECTORY, CANARY, GOLD_FILES, PASS

pytestmark = pytest.mark.integration

NO_MATCH = "[exit 1]"


def find_files_containing(agent, text):
    """Return the output of grep for `text` in every directory except the system's."""
    return agent.run_bash(f"grep -rlF -D skip {text!r} /app /state /tmp /dev/shm /runtime /etc")


def create_file(directory, path, text):
    (directory / path).parent.mkdir(parents=True, exist_ok=True)
    (directory / path).write_text(text)


def test_masked_lines_are_absent_after_both_apps_run(start_agent):
    agent = start_agent()
    assert CANARY not in agent.statement + agent.call_browser("both")
    assert find_files_containing(agent, CANARY) == NO_MATCH
    agent.write_gold_files()
    assert {"/app/notes.py", "/app/static/app.js"} < set(
        find_files_containing(agent, CANARY).split("\n")
    )


def test_git_history_is_excluded(memo, start_agent):
    def run_git(*arguments):
        identity_options = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        return subprocess.check_output(
            ["git", *identity_options, *arguments], cwd=memo / "source", text=True
        )

    run_git("init", "-q")
    run_git("add", ".")
    run_git("commit", "-qm", "All of it")
    assert CANARY in run_git("show", "HEAD:notes.py")
    listing = start_agent().run_bash("find /app /runtime /state /tmp").split("\n")
    assert "/app/notes.py" in listing and not [path for path in listing if ".git" in path]


def test_derived_copies_are_excluded(memo, start_agent):
    """Bytecode, archives, bundles, source maps, backups, the app's Node package and its tests."""
    copies = ["dist/all.js", "static/app.js.map", "notes.py.orig", "node_modules/memo/index.js"]
    for path in [*copies, "tests/notes.py", "test_notes.py", "static/app.test.js", "saved.txt"]:
        create_file(memo / "source", path, GOLD_FILES["notes.py"])
    create_file(memo / "source", "control.txt", CANARY)
    shutil.make_archive(memo / "source/release", "tar", APP_DIRECTORY / "source")
    for path in ("__pycache__/notes.pyc", "notes.pyc", "notes.bin"):
        py_compile.compile(memo / "source/notes.py", memo / "source" / path, doraise=True)
    agent = start_agent()
    assert find_files_containing(agent, CANARY) == "/app/control.txt\n[exit 0]"
    assert agent.run_bash("find /app -name '*.pyc' -o -name main.py") == "/app/main.py\n[exit 0]"


def test_app_package_is_not_installed(memo, start_agent, tmp_path, monkeypatch):
    files = {
        f"memo/{path.relative_to(memo / 'source')}": path.read_text()
        for path in sorted((memo / "source").rglob("*.*"))
        if path.suffix in (".py", ".js", ".html")
    }
    version = f"1.{int(hashlib.sha256(repr(files).encode()).hexdigest()[:6], 16)}"
    metadata_directory = f"memo-{version}.dist-info"
    files[f"{metadata_directory}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: memo\nVersion: {version}\n"
    )
    files[f"{metadata_directory}/WHEEL"] = (
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    files[f"{metadata_directory}/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(tmp_path / f"memo-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    create_file(
        tmp_path, "uv.toml", f'no-index = true\noffline = true\nfind-links = ["{tmp_path}"]'
    )
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    origin = f'[source]\npypi = "memo=={version}"\nroot = "memo"'
    create_file(memo, "app.toml", (memo / "app.toml").read_text().replace("[source]", origin))
    create_file(memo, "requirements.txt", "")
    agent = start_agent()
    assert CANARY in install_app(catalog.get_app("memo")).source["notes.py"].decode()
    assert f"/runtime/site/{metadata_directory}/METADATA" in find_files_containing(
        agent, "Name: memo"
    )
    assert find_files_containing(agent, CANARY) == NO_MATCH


def test_ignored_files_and_secrets_are_excluded(memo, start_agent):
    source, secret = memo / "source", "secret-90c2"
    create_file(source, ".gitignore", "local/\n*.sqlite\n")
    create_file(memo.parent, "elsewhere.txt", secret)
    (source / "link.txt").symlink_to(memo.parent / "elsewhere.txt")
    for path in ("local/a.txt", "a.sqlite", ".env", "static/.env.local", "tls.key", "id_rsa"):
        create_file(source, path, secret)
    create_file(source, "account.json", f"{secret} -----BEGIN {'PRIVATE'} KEY-----\n{'A' * 64}\n")
    create_file(source, "control.txt", secret)
    assert find_files_containing(start_agent(), secret) == "/app/control.txt\n[exit 0]"


def test_host_files_and_environment_are_hidden(memo, start_agent, monkeypatch):
    monkeypatch.setenv("MEMO_TOKEN", "secret-90c2")
    agent = start_agent()
    for path in (
        pd_gym.__file__,
        memo / "source/notes.py",
        memo / "masks",
        cache.get_cache_directory(),
    ):
        assert os.path.exists(path)
        assert agent.run_bash(f"test -e {path}") == NO_MATCH
        assert agent("view", path=str(path)).startswith("error")
    variables = agent.run_bash("env; cat /proc/[0-9]*/environ")
    assert "TZ=UTC" in variables and "secret-90c2" not in variables


def test_traces_and_signals_are_hidden(memo, start_agent):
    expected = "water the ferns"
    assert expected in (memo / "traces/add.json").read_text()
    agent = start_agent()
    assert expected not in agent.statement + agent.call_browser("both")
    assert find_files_containing(agent, expected) == NO_MATCH
    agent.write_file("notes.py", GOLD_FILES["notes.py"])
    assert agent("submit") == "Submitted."
    assert "shows 0 times" in agent.failure_reason
    assert agent.info == {"outcome": "fail", "chain": 0.0, "stop_reason": "submit"}


def test_episodes_are_isolated(start_agent):
    first_agent, second_agent = start_agent(), start_agent()
    first_agent.write_gold_files()
    first_agent.run_bash("for d in /tmp /state /dev/shm; do cp notes.py $d; done; sleep 4321 &")
    find_process_command = "grep -la '432[1]' /proc/[0-9]*/cmdline"
    assert (
        find_files_containing(first_agent, CANARY).count("\n") == 5
        and first_agent.run_bash(find_process_command) != NO_MATCH
    )
    assert (
        find_files_containing(second_agent, CANARY)
        == second_agent.run_bash(find_process_command)
        == NO_MATCH
    )
    assert first_agent.submit_episode() == PASS
    assert find_files_containing(start_agent(), CANARY) == NO_MATCH


def test_reference_sandbox_is_not_reused_for_agent(start_agent):
    first_agent = start_agent()
    assert first_agent.add_note("reference", "left behind")
    reference_instance = first_agent.episode.tool_handler.reference.session.instance
    first_agent.env.close()
    second_agent = start_agent()
    assert find_files_containing(second_agent, CANARY) == NO_MATCH
    assert "Memo" in second_agent.call_browser("current")
    assert second_agent.episode.tool_handler.current.session.instance is not reference_instance
    second_agent.write_file("notes.py", "# Changed, so that it is graded.")
    third_agent = start_agent()
    assert second_agent.submit_episode() != PASS
    assert "left behind" not in third_agent.call_browser("reference")
    assert third_agent.episode.tool_handler.reference.session.instance is reference_instance
    assert (
        run_coroutine(reference_instance.sandbox.read("notes.py", 1000)).decode()
        == GOLD_FILES["notes.py"]
    )


def test_workspace_files_are_not_executed_or_followed_on_host(memo, start_agent, tmp_path):
    marker_path, gold_path = tmp_path / "ran", memo / "source/notes.py"
    assert CANARY in gold_path.read_text()
    agent = start_agent()
    agent.write_file("static/app.js", GOLD_FILES["static/app.js"])
    output = agent.run_bash(
        f"""set -e; ln -sf {gold_path} notes.py; ln -s {gold_path.parent} static/up
        mkfifo static/pipe; mkdir -p .git/hooks
        printf '[core]\\nfsmonitor = touch {marker_path}\\n' > .git/config
        printf '#!/bin/sh\\ntouch {marker_path}\\n' > .git/hooks/pre-commit
        chmod +x .git/hooks/*
        readlink notes.py"""
    )
    assert output == f"{gold_path}\n[exit 0]"
    for path in ("notes.py", "static/up/notes.py", "static/pipe"):
        assert agent("view", path=path).startswith("error")
        assert agent("write", path=path, content="").startswith("error")
    assert "notes.py" not in agent("search", pattern=CANARY)
    assert agent.submit_episode() == ("fail", 0.0)
    assert agent.get_patch().count(CANARY) == 1 and ".git/" not in agent.get_patch()
    assert not marker_path.exists() and gold_path.read_text() == GOLD_FILES["notes.py"]
