"""Programs that load guest modules from standard input, so that they are never on disk."""

import functools
from pathlib import Path

_SUPERVISOR_MODULES = tuple(
    f"sandbox.guest.{name}"
    for name in ("streams", "watchdog", "cpu_usage", "commands", "files", "supervisor")
)
_STDIN_LOADER_SOURCE = (
    "import os,sys\ns=b''\nwhile n:=int(sys.argv[1])-len(s):s+=os.read(0,n) or sys.exit()\nexec(s)"
)


@functools.cache
def _build_import_source(modules: tuple[str, ...]) -> str:
    package_directory = Path(__file__).parents[1]
    sources = {
        f"pd_gym.{name}": (package_directory / f"{name.replace('.', '/')}.py").read_bytes()
        for name in modules
    }
    return f"""
for name, source in {sources!r}.items():
    module = sys.modules[name] = type(sys)(name)
    exec(source, vars(module))
"""


def build_loader(modules: tuple[str, ...], arguments: tuple[object, ...]) -> bytes:
    """Return a program that imports `modules` in order and calls `main(*arguments)` of the last."""
    return f"{_build_import_source(modules)}module.main(*{arguments!r})".encode()


def build_supervisor_program(max_processes: int, max_memory: int) -> bytes:
    """Return the supervisor's program. If `max_processes` is 0, it sets no process limit."""
    return build_loader(_SUPERVISOR_MODULES, (max_processes, max_memory))


def build_python_arguments(program: bytes) -> list[str]:
    """Return the arguments with which `python3` reads `program` from stdin and runs it."""
    return ["-I", "-S", "-c", _STDIN_LOADER_SOURCE, str(len(program))]
