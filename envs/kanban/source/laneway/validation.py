"""Readers for the fields of a JSON request."""

from .web import HttpError, Request


def text(request: Request, key: str, label: str, limit: int, required: bool = True) -> str:
    value = request.json.get(key, "")
    if not isinstance(value, str):
        raise HttpError(400, f"{label} must be text.")
    value = value.strip()
    if required and not value:
        raise HttpError(400, f"{label} is required.")
    if len(value) > limit:
        raise HttpError(400, f"{label} can have at most {limit} characters.")
    return value


def integer(request: Request, key: str) -> int:
    value = request.json.get(key)
    if type(value) is not int or not 0 <= value < 2**53:
        raise HttpError(400, f"{key} must be a whole number.")
    return value


def flag(request: Request, key: str) -> bool:
    value = request.json.get(key)
    if not isinstance(value, bool):
        raise HttpError(400, f"{key} must be true or false.")
    return value
