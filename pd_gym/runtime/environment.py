"""The clock and the environment variables that commands see in a sandbox."""

from collections.abc import Mapping
from datetime import UTC, datetime

APP_START_TIMESTAMP = datetime(2036, 3, 4, 9, tzinfo=UTC).timestamp()
"""The time at which every app starts. It is in the future: cookies expire in real time."""


def build_environment(variables: Mapping[str, str], clock_offset: float) -> dict[str, str]:
    """Return every variable that a command inherits, given the task's own `variables`."""
    python_path = ["/runtime/guest", "/runtime/support", "/app", variables.get("PYTHONPATH", "")]
    return {
        "HOME": "/tmp",
        "TZ": "UTC",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "NODE_OPTIONS": "--require /runtime/guest/preload.cjs",
        **variables,
        "PYTHONPATH": ":".join(filter(None, python_path)),
        "APP_CLOCK_OFFSET": str(clock_offset),
    }
