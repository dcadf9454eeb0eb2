"""Requests, responses and errors."""

import json
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, quote

from .db import Database, Row


class HttpError(Exception):
    """A failure whose message is safe to show to the user."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class Request:
    def __init__(self, db: Database, query: str, cookies: str, body: bytes) -> None:
        self.db = db
        self.query = dict(parse_qsl(query))
        self.body = body
        self.user: Row = {}
        pairs = (part.strip().partition("=") for part in cookies.split(";"))
        self.cookies = {name: value for name, _, value in pairs}

    @cached_property
    def json(self) -> dict[str, Any]:
        try:
            data = json.loads(self.body or b"{}")
        except ValueError:
            raise HttpError(400, "The request is not valid JSON.") from None
        if not isinstance(data, dict):
            raise HttpError(400, "The request must be a JSON object.")
        return data


class Response:
    def __init__(self, body: bytes, content_type: str, status: int = 200) -> None:
        self.body = body
        self.status = status
        self.headers = {"Content-Type": content_type}


def json_response(data: object, status: int = 200) -> Response:
    return Response(json.dumps(data).encode(), "application/json", status)


def download(content: bytes, filename: str, content_type: str) -> Response:
    response = Response(content, content_type)
    encoded = quote(filename, safe="")
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{encoded}"
    return response
