import signal

from hypothesis import HealthCheck, settings

from tests.replay.pantry import pantry, pantry_directory

__all__ = ["pantry", "pantry_directory"]

# A shell's background job ignores SIGINT, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")
