"""`pd-gym doctor`: checks of the browser, the sandboxes and the apps."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.errors import (
    CrashError,
    SetupError,
    SetupErrorCode,
    ToolError,
    UserError,
    build_unknown_name_error,
)

SYSCTL_DIRECTORY = Path("/proc/sys")

_APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
_NAMESPACE_SETTINGS = (
    # The setting, the value that disables user namespaces, and one that enables them.
    (_APPARMOR_SETTING, "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)
_DOCKER_HINT = "or pass --sandbox docker"
_REMEDIES_BY_CODE = {
    SetupErrorCode.CHROMIUM_PATH_INVALID: "set PD_GYM_CHROMIUM to a headless Chromium, or unset it",
    SetupErrorCode.CHROMIUM_NOT_FOUND: (
        "sudo apt install chromium-headless-shell, or the command above"
    ),
    SetupErrorCode.BUBBLEWRAP_NOT_FOUND: (
        f"install the package bubblewrap (Linux only), {_DOCKER_HINT}"
    ),
    SetupErrorCode.INTERPRETER_NOT_FOUND: "install the named interpreter, and put it on PATH",
    SetupErrorCode.CACHE_NOT_WRITABLE: "set PD_GYM_CACHE to a directory that you can write",
    SetupErrorCode.EXTRA_NOT_INSTALLED: "pip install 'pd-gym[docker]'",
    SetupErrorCode.DOCKER_PERMISSION_DENIED: "join the group docker, or use a rootless engine",
    SetupErrorCode.DOCKER_UNREACHABLE: "start Docker, or set DOCKER_HOST",
    SetupErrorCode.DOCKER_TRANSPORT_UNSUPPORTED: (
        "forward the engine's socket to this machine, and set DOCKER_HOST to it"
    ),
}
_REMEDIES_BY_OUTPUT = {
    # For each subject, the first entry whose text is in the failed program's output. The text is
    # always that program's, never pd_gym's. None selects the remedy for user namespaces.
    "browser": (
        ("shared libraries", "run `playwright install-deps chromium`"),
        ("sandbox", None),
        ("namespace", None),
        ("", "install Chromium again, or name another in PD_GYM_CHROMIUM"),
    ),
    "bubblewrap": (
        ("unknown option", f"install bubblewrap 0.8 or later, {_DOCKER_HINT}"),
        ("source path", "set PD_GYM_CACHE to a directory that every user can read"),
        ("", None),
    ),
    "docker": (("", "check that the engine can pull, or pass a suitable image as docker:IMAGE"),),
}


def check_installation(
    sandbox: Annotated[
        str | None,
        typer.Option(help="The backend that must work: bubblewrap, docker or docker:IMAGE."),
    ] = None,
) -> None:
    """Check the browser, the sandboxes and the apps. Print a fix for each failure."""
    from pd_gym.sandbox.backend import BACKENDS, DEFAULT_BACKEND

    required_backend = (sandbox or DEFAULT_BACKEND).partition(":")[0]
    if required_backend not in BACKENDS:
        raise build_unknown_name_error("sandbox", required_backend, BACKENDS)
    browser_failed = _run_check("browser", _check_browser)
    sandbox_failed = False
    for backend_name in BACKENDS:
        check = functools.partial(
            _check_sandbox,
            sandbox if sandbox and backend_name == required_backend else backend_name,
        )
        sandbox_failed |= _run_check(
            backend_name, check, is_required=backend_name == required_backend or sandbox_failed
        )
    raise typer.Exit(
        _check_apps(required_backend == DEFAULT_BACKEND) or browser_failed or sandbox_failed
    )


def _run_check(
    subject: str, check: Callable[[], str], is_required: bool = True, remedy: str = ""
) -> bool:
    """Run `check` and print its result. Return whether it failed and `is_required`."""
    from pd_gym.sandbox.backend import DOCTOR_HINT

    try:
        print(f"ok    {subject}: {check()}", flush=True)
    except (UserError, CrashError, ToolError, OSError) as error:
        message = " ".join(str(error).removesuffix(DOCTOR_HINT).split())
        print(f"{'FAIL' if is_required else 'note'}  {subject}: {message}")
        print(f"      fix: {remedy or _find_remedy(subject, error)}", flush=True)
        return is_required
    return False


def _find_remedy(subject: str, error: Exception) -> str:
    if isinstance(error, SetupError) and error.code in _REMEDIES_BY_CODE:
        return _REMEDIES_BY_CODE[error.code]
    output = str(error).lower()
    remedy = next(remedy for text, remedy in _REMEDIES_BY_OUTPUT[subject] if text in output)
    return remedy or _find_namespace_remedy() + f", {_DOCKER_HINT}" * (subject == "bubblewrap")


def _find_namespace_remedy() -> str:
    for name, disabled_value, enabled_value in _NAMESPACE_SETTINGS:
        setting = SYSCTL_DIRECTORY / name.replace(".", "/")
        if setting.exists() and setting.read_text().strip() == disabled_value:
            sysctl_hint = f"run `sudo sysctl -w {name}={enabled_value}`"
            if name != _APPARMOR_SETTING:
                return f"user namespaces are turned off; {sysctl_hint}"
            profile_hint = "give the program an AppArmor profile with the rule `userns,`"
            cause = "AppArmor restricts user namespaces, as on Ubuntu"
            return f"{cause}; {profile_hint}, or {sysctl_hint}"
    return "allow user namespaces; in a container, its seccomp and AppArmor profiles decide that"


def _check_browser() -> str:
    from pd_gym import concurrency
    from pd_gym.browser.chromium import Chromium

    async def describe_browser() -> str:
        browser = await Chromium.launch_browser()
        try:
            await browser.cdp.send_command("Target.createTarget", url="about:blank")
            version = await browser.cdp.send_command("Browser.getVersion")
            return f"{version['product']}, {browser.isolation_level.value}"
        finally:
            await browser.close()

    return concurrency.run_on_temporary_loop(describe_browser())


def _check_sandbox(name: str) -> str:
    from pd_gym import concurrency
    from pd_gym.sandbox import cgroup
    from pd_gym.sandbox.backend import DEFAULT_BACKEND, Runtime
    from pd_gym.sandbox.box import Sandbox

    async def run_probe(runtime: Runtime) -> None:
        sandbox = await Sandbox.start(name, runtime)
        try:
            script = "grep --version >/dev/null && readlink /node_modules"
            result = await sandbox.run_command(["bash", "-c", script], {}, 30)
        finally:
            await sandbox.close()
        if result.exit_status:
            raise CrashError(f"bash, grep or /node_modules is missing: {result.output}")

    # Not in the cache, which may be read-only. Root's sandboxes run as a user who must read it.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        runtime_directory = Path(directory, "empty", "runtime")
        runtime_directory.mkdir(parents=True)
        for path in (runtime_directory, *runtime_directory.parents[:2]):
            path.chmod(0o755)
        concurrency.run_on_temporary_loop(run_probe(Runtime(runtime_directory)))
    if name != DEFAULT_BACKEND:
        return "starts"
    controllers = " and ".join(cgroup.get_parents())
    if not controllers:
        return "starts; no cgroup is writable"
    return f"starts; cgroups limit {controllers}"


def _check_apps(uses_host_programs: bool) -> bool:
    """Return whether an app failed. With `uses_host_programs`, check its system programs too."""
    from pd_gym.spec import catalog

    remedy = "correct or remove the file that is named"
    if _run_check("apps", lambda: f"{len(catalog.get_apps())} found", remedy=remedy):
        return True
    failed = False
    for name, app in catalog.get_apps().items():
        if _run_check(f"app {name}", functools.partial(_check_app, name), remedy=remedy):
            failed = True
        elif uses_host_programs and (
            packages := " ".join(sorted({*app.manifest.programs.values()}))
        ):
            check = functools.partial(_check_system_programs, name)
            failed |= _run_check(
                f"programs of {name}", check, remedy=f"sudo apt install {packages}"
            )
    return failed


def _check_system_programs(name: str) -> str:
    from pd_gym.runtime.install.installer import find_system_programs
    from pd_gym.spec import catalog

    return ", ".join(find_system_programs(catalog.get_app(name)))


def _check_app(name: str) -> str:
    from pd_gym.runtime.install.installer import is_installed
    from pd_gym.spec import catalog

    app = catalog.get_app(name)
    _ = app.manifest
    for trace in app.traces:
        app.get_lineage(trace)
    for task in app.tasks.values():
        missing_ids = {*task.masks} - app.masks.keys() | {*task.lineage} - app.traces.keys()
        if missing_ids:
            raise UserError(f"{app.directory / 'tasks.json'}: {task.id} lacks {min(missing_ids)}")
    installed = is_installed(app)
    state = "installed" if installed else f"not installed; pd-gym app install {name} does that"
    return f"{len(app.traces)} traces, {len(app.masks)} masks, {len(app.tasks)} tasks; {state}"
