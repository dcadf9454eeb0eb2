"""Write a report or a dataset atomically, and never over a file of a run."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from pd_gym.errors import UserError

_RUN_FILE_NAMES = (
    "run.json",
    "episodes.jsonl",
    "retried.jsonl",
    "charges.jsonl",
    "curriculum.json",
)


def write_output_file(path: Path, chunks: Iterable[str]) -> None:
    """Stream `chunks` to `path` as UTF-8, replacing each lone surrogate with `?`."""
    resolved_path = Path(os.path.realpath(path))
    temp_path = resolved_path.parent / f".{resolved_path.name}.{os.getpid()}.part"
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a regular file; pass a file path to --out")
        if _is_run_file(resolved_path):
            raise UserError(f"{path} belongs to a run directory; choose another --out")
        resolved_path.parent.mkdir(parents=True, exist_ok=True)
        with temp_path.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(chunks)
        temp_path.replace(resolved_path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temp_path.unlink()


def _is_run_file(path: Path) -> bool:
    if path.parent.name == "episodes" and (path.parent.parent / "run.json").exists():
        return True
    return path.name in _RUN_FILE_NAMES and (path.parent / "run.json").exists()
