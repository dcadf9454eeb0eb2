"""The privileges of Chromium when root starts it. Like the Docker tests, these need root."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from pd_gym.browser import chromium, privileges
from pd_gym.browser.chromium import Chromium, IsolationLevel
from pd_gym.browser.privileges import BROWSER_UID
from pd_gym.errors import CrashError
from tests.engine_support import run_coroutine

pytestmark = pytest.mark.integration


class BrowserProbe:
    """A new browser with one page, which has a file input."""

    def __init__(self, browser):
        self.browser, self.session_id = browser, ""
        url = "data:text/html,<input type=file><p>text"
        target_id = self.send_command("Target.createTarget", url="about:blank")["targetId"]
        session = self.send_command("Target.attachToTarget", targetId=target_id, flatten=True)
        self.session_id = session["sessionId"]
        browser.cdp.listeners[self.session_id] = lambda *_: None
        self.send_command("Page.navigate", url=url)
        self.evaluate_script("new Promise(resolve => requestAnimationFrame(resolve))")

    def send_command(self, method, **params):
        async def await_response():
            return await self.browser.cdp.send_command(method, self.session_id, **params)

        return run_coroutine(await_response())

    def evaluate_script(self, script):
        return self.send_command("Runtime.evaluate", expression=script, awaitPromise=True)["result"]

    def list_processes(self, substring=""):
        root = psutil.Process(self.browser.child_process.pid)
        processes = [root, *root.children(recursive=True)]
        return [process for process in processes if substring in " ".join(process.cmdline())]

    def get_user_ids(self):
        return {i for process in self.list_processes() for i in process.uids() + process.gids()}


@contextlib.contextmanager
def open_browser():
    browser = run_coroutine(Chromium.launch_browser())
    try:
        yield BrowserProbe(browser)
    finally:
        run_coroutine(browser.close())


def read_process_status(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def assert_sandboxed(probe):
    assert probe.browser.isolation_level is IsolationLevel.SANDBOXED
    assert probe.get_user_ids() == {BROWSER_UID}
    browser_process = probe.list_processes()[0]
    status = read_process_status(browser_process)
    assert (int(status["CapPrm"], 16), status["Groups"]) == (0, "")
    renderer = probe.list_processes("--type=renderer")[0]
    assert read_process_status(renderer)["Seccomp"] == "2"
    for name in ("user", "pid", "net"):
        namespaces = {os.readlink(f"/proc/{p.pid}/ns/{name}") for p in (browser_process, renderer)}
        assert len(namespaces) == 2


@pytest.fixture(scope="module")
def chromium_binary():
    """The real executable, which a distribution may wrap in a script."""
    with open_browser() as probe:
        return Path(probe.list_processes("--type=renderer")[0].exe())


@pytest.fixture
def private_directory(tmp_path):
    """A directory with the permissions of /root."""
    (tmp_path / "home").mkdir(0o700)
    return tmp_path / "home"


@pytest.fixture
def select_executable(monkeypatch):
    monkeypatch.setattr(chromium, "_fallback_levels", {})
    return lambda path: monkeypatch.setattr(chromium, "find_chromium_executable", lambda: str(path))


def write_script(path, command):
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)
    return path


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


def test_browser_is_unprivileged_and_renderer_is_sandboxed():
    with open_browser() as probe:
        assert_sandboxed(probe)


@pytest.mark.parametrize(("setting", "expected_types"), [("", "2d"), ("1", "webgl,webgl2,2d")])
def test_webgl_is_available_only_on_request(monkeypatch, setting, expected_types):
    monkeypatch.setenv("PD_GYM_WEBGL", setting)
    with open_browser() as probe:
        for canvas in ("document.createElement('canvas')", "new OffscreenCanvas(1, 1)"):
            script = f"['webgl', 'webgl2', '2d'].filter(type => {canvas}.getContext(type)).join()"
            assert probe.evaluate_script(script)["value"] == expected_types


def test_only_zygote_descendants_have_data_limit():
    def read_data_limit(process):
        limits = Path(f"/proc/{process.pid}/limits").read_text()
        return re.search(r"Max data size +(\w+)", limits)[1]

    with open_browser() as probe:
        renderer = probe.list_processes("--type=renderer")[0]
        assert read_data_limit(renderer) == str(chromium._MAX_RENDERER_DATA_BYTES)
        assert read_data_limit(probe.list_processes()[0]) == read_data_limit(psutil.Process())


@pytest.mark.parametrize("bounding_set", ["+sys_admin", "-sys_admin"])
def test_private_installation_fonts_and_uploads_work(
    chromium_binary, private_directory, select_executable, monkeypatch, bounding_set
):
    """Root in a container usually lacks CAP_SYS_ADMIN."""
    (private_directory / ".cache").mkdir(0o700)
    install_directory = private_directory / ".cache/chromium"
    shutil.copytree(chromium_binary.parent, install_directory, copy_function=link_or_copy)
    select_executable(install_directory / chromium_binary.name)
    uploads = shutil.copytree(privileges._UPLOAD_DIRECTORY, private_directory / "uploads")
    monkeypatch.setattr(privileges, "_UPLOAD_DIRECTORY", uploads)
    (font_directory := private_directory / "fonts").mkdir()
    font_path = shutil.copy(min(Path("/usr/share/fonts").rglob("*.ttf")), font_directory)
    font_config = private_directory / "fonts.conf"
    font_config.write_text(f"<fontconfig><dir>{font_directory}</dir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(font_config))
    monkeypatch.setattr(tempfile, "tempdir", str(private_directory))
    (private_directory / "token").write_text("secret")
    drop_privileges = privileges.drop_privileges
    restrict_root = ["setpriv", f"--bounding-set={bounding_set}"]
    monkeypatch.setattr(
        privileges,
        "drop_privileges",
        lambda *arguments: restrict_root + drop_privileges(*arguments),
    )

    with open_browser() as probe:
        assert_sandboxed(probe)
        input_id = probe.evaluate_script("input = document.querySelector('input')")["objectId"]
        files = [str(uploads / "table.csv")]
        probe.send_command("DOM.setFileInputFiles", files=files, objectId=input_id)
        assert probe.evaluate_script("input.files[0].text()")["value"].startswith("name,amount")
        renderer = probe.list_processes("--type=renderer")[0]
        assert font_path in Path(f"/proc/{renderer.pid}/maps").read_text()
        visible_directory = Path(f"/proc/{probe.browser.child_process.pid}/root{private_directory}")
        assert (visible_directory / "uploads").exists()
        assert not (visible_directory / "token").exists()
    assert not probe.browser.profile_directory.exists()
    assert (private_directory / "token").exists()
    assert private_directory.stat().st_mode & 0o777 == 0o700


def test_unavailable_sandbox_falls_back_to_unprivileged_user(
    chromium_binary, tmp_path, select_executable, caplog
):
    flags = "--disable-namespace-sandbox --disable-setuid-sandbox"
    select_executable(write_script(tmp_path / "chromium", f'exec {chromium_binary} {flags} "$@"'))
    for _ in range(2):
        with open_browser() as probe:
            assert probe.browser.isolation_level is IsolationLevel.UNPRIVILEGED
            assert probe.get_user_ids() == {BROWSER_UID}
    assert caplog.text.count("unprivileged, without its own sandbox") == 1


def test_inaccessible_executable_falls_back_to_root_with_warning(
    chromium_binary, tmp_path, private_directory, select_executable, caplog
):
    private_script = write_script(private_directory / "inner", f'exec {chromium_binary} "$@"')
    select_executable(write_script(tmp_path / "chromium", f'exec {private_script} "$@"'))
    with open_browser() as probe:
        assert probe.browser.isolation_level is IsolationLevel.ROOT
    assert "as root" in caplog.text and str(private_script) in caplog.text


def test_kill_during_start_does_not_lower_isolation(tmp_path, select_executable):
    select_executable(write_script(tmp_path / "chromium", 'echo "$(id -u)" >&2; kill -9 $$'))
    with pytest.raises(CrashError, match=f"did not start: {BROWSER_UID}$"), open_browser():
        pass
    assert not chromium._fallback_levels
