"""A shifted wall clock and seeded RNGs for a Python process. Monotonic clocks are unchanged."""

from __future__ import annotations

import datetime
import gc
import os
import random
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_real_time = time.time
_clock_offset_seconds = 0.0
_urandom_rng = random.Random()


def _get_shifted_time() -> float:
    return _real_time() + _clock_offset_seconds


def _wrap_time_converter(convert: Callable[[float], Any]) -> Any:
    return _NonBindingFunction(
        lambda seconds=None: convert(_get_shifted_time() if seconds is None else seconds)
    )


class _NonBindingFunction:
    """A callable that, like a built-in function, is not bound when it is a class attribute."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def _shift_clock() -> None:
    strftime = time.strftime
    vars(time).update(
        time=_NonBindingFunction(_get_shifted_time),
        time_ns=_NonBindingFunction(lambda: int(_get_shifted_time() * 1e9)),
        gmtime=_wrap_time_converter(time.gmtime),
        localtime=_wrap_time_converter(time.localtime),
        ctime=_wrap_time_converter(time.ctime),
        strftime=_NonBindingFunction(
            lambda pattern, time_tuple=None: strftime(pattern, time_tuple or time.localtime())
        ),
    )

    def now(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(_get_shifted_time(), tz)

    def utcnow(cls: Any) -> Any:
        return now(cls, datetime.UTC).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(_get_shifted_time())

    # Patch the types in place: a subclass would break exact type checks.
    methods = gc.get_referents(datetime.datetime.__dict__)[0]
    methods.update(now=classmethod(now), utcnow=classmethod(utcnow))
    gc.get_referents(datetime.date.__dict__)[0]["today"] = classmethod(today)


def _shift_sqlite_clock() -> None:
    """Override SQLite's date and time functions, which read the system clock directly."""
    import _sqlite3

    connect = _sqlite3.connect

    def wrap_sql_function(name: str, time_argument_index: int) -> Callable[..., Any]:
        def call_sql_function(*args: Any) -> Any:
            values = [*args, "now"] if len(args) == time_argument_index else list(args)
            if str(values[time_argument_index]).lower() == "now":
                shifted_now = datetime.datetime.fromtimestamp(_get_shifted_time())
                values[time_argument_index] = shifted_now.isoformat(" ")
            builtin_connection = connect(":memory:")
            try:
                placeholders = ",".join("?" * len(values))
                query = f"select {name}({placeholders})"
                return builtin_connection.execute(query, values).fetchone()[0]
            finally:
                builtin_connection.close()

        return call_sql_function

    def connect_with_shifted_clock(*args: Any, **kwargs: Any) -> Any:
        connection = connect(*args, **kwargs)
        for name in ("date", "time", "datetime", "julianday", "unixepoch", "strftime"):
            connection.create_function(
                name, -1, wrap_sql_function(name, name == "strftime"), deterministic=True
            )
        for keyword, name in (("date", "date"), ("time", "time"), ("timestamp", "datetime")):
            connection.create_function(f"current_{keyword}", 0, wrap_sql_function(name, 0))
        return connection

    vars(_sqlite3)["connect"] = _NonBindingFunction(connect_with_shifted_clock)


def load_environment() -> None:
    """Apply the clock offset, RNG seed and coverage port. A forked server calls this again."""
    global _clock_offset_seconds
    _clock_offset_seconds = float(os.environ.get("APP_CLOCK_OFFSET", 0))
    if seed := os.environ.pop("APP_RANDOM_SEED", ""):
        random.seed(seed)
        _urandom_rng.seed(seed + "bytes")
        vars(os)["urandom"] = vars(random)["_urandom"] = _urandom_rng.randbytes
    if port := os.environ.pop("APP_COVERAGE", ""):
        import app_coverage

        app_coverage.start_coverage(int(port))


def install_hooks() -> None:
    _shift_clock()
    _shift_sqlite_clock()
    load_environment()
    os.register_at_fork(after_in_parent=_urandom_rng.random, after_in_child=_reseed_child_rng)


def _reseed_child_rng() -> None:
    _urandom_rng.seed(f"child {_urandom_rng.random()}")
