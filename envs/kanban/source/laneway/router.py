"""Maps a method and a path such as /api/cards/{card_id} to a handler."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .db import Row
from .web import HttpError, Response

Endpoint = Callable[..., Row | Response]


class Route(NamedTuple):
    method: str
    pattern: re.Pattern[str]
    endpoint: Endpoint
    public: bool


ROUTES: list[Route] = []


def route(method: str, path: str, public: bool = False) -> Callable[[Endpoint], Endpoint]:
    """Register a handler. Path parameters reach it as integer keyword arguments."""
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[0-9]{1,15})", path))

    def register(endpoint: Endpoint) -> Endpoint:
        ROUTES.append(Route(method, pattern, endpoint, public))
        return endpoint

    return register


def resolve(method: str, path: str) -> tuple[Route, dict[str, int]]:
    for candidate in ROUTES:
        if candidate.method == method and (match := candidate.pattern.fullmatch(path)):
            return candidate, {name: int(value) for name, value in match.groupdict().items()}
    raise HttpError(404, "Not found.")
