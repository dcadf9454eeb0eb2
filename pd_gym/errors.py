"""The exception types, one for each party that can cause a failure."""

import difflib
import enum
import heapq
from collections.abc import Callable, Iterable

_MAX_COMPARED_CHARACTERS = 100
_MAX_COMPARED_CHOICES = 30
"""An agent controls both its file names and their number, and an exact comparison is slow."""


class UserError(ValueError):
    """Invalid input, or a misconfigured machine. The message is one line and names the cause."""


class SetupErrorCode(enum.Enum):
    """The cause of a `SetupError`. `pd-gym doctor` selects its remedy by this."""

    CHROMIUM_NOT_FOUND = enum.auto()
    CHROMIUM_PATH_INVALID = enum.auto()
    BUBBLEWRAP_NOT_FOUND = enum.auto()
    INTERPRETER_NOT_FOUND = enum.auto()
    CACHE_NOT_WRITABLE = enum.auto()
    EXTRA_NOT_INSTALLED = enum.auto()
    DOCKER_UNREACHABLE = enum.auto()
    DOCKER_PERMISSION_DENIED = enum.auto()
    DOCKER_TRANSPORT_UNSUPPORTED = enum.auto()
    START_FAILED = enum.auto()
    """Another program failed, and the message quotes its output."""


class SetupError(UserError):
    """A program, a package or a permission that pd_gym needs is missing on this machine."""

    def __init__(self, message: str, code: SetupErrorCode = SetupErrorCode.START_FAILED) -> None:
        super().__init__(message)
        self.code = code


class ClosedError(UserError):
    """An episode or an engine was used after it had ended."""


class ToolError(Exception):
    """A tool call failed. The agent receives the message, and the episode continues."""


class SandboxRequestError(ToolError):
    """A request failed inside a sandbox. `errno` is 0 unless a system call failed."""

    def __init__(self, message: str, errno: int = 0) -> None:
        super().__init__(message)
        self.errno = errno


class AppError(Exception):
    """The app's code failed to build or start, and a retry would fail too."""


class CrashError(Exception):
    """A process died or timed out. The cause may be the patch or the machine."""


def suggest_nearest_name(name: object, choices: Iterable[object]) -> str:
    """Return a hint that names the item of `choices` most similar to `name`."""
    matcher = difflib.SequenceMatcher(b=str(name)[-_MAX_COMPARED_CHARACTERS:])

    def compute_similarity(choice: str, get_ratio: Callable[[], float]) -> tuple[float, str]:
        matcher.set_seq1(choice[-_MAX_COMPARED_CHARACTERS:])
        return get_ratio(), choice

    candidates = heapq.nlargest(
        _MAX_COMPARED_CHOICES,
        map(str, choices),
        key=lambda choice: compute_similarity(choice, matcher.quick_ratio),
    )
    if not candidates:
        return "there are none"
    nearest = max(candidates, key=lambda choice: compute_similarity(choice, matcher.ratio))
    return f"the nearest is {nearest!r}"


def build_unknown_name_error(category: str, name: object, choices: Iterable[object]) -> UserError:
    return UserError(f"unknown {category} {name!r}; {suggest_nearest_name(name, choices)}")
