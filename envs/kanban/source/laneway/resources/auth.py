"""Accounts and cookie sessions."""

import hashlib
import hmac
import os
import re

from .. import validation
from ..db import Row
from ..router import route
from ..web import HttpError, Request, Response, json_response

COOKIE = "laneway_session"
HASH_ROUNDS = 1000


def hash_password(password: str, salt: bytes) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", password.encode(), salt, HASH_ROUNDS)


def session_user(request: Request) -> Row | None:
    return request.db.one(
        """SELECT users.id, username FROM sessions JOIN users ON users.id = user_id
           WHERE token = ?""",
        request.cookies.get(COOKIE, ""),
    )


def start_session(request: Request, user_id: int, username: str) -> Response:
    token = os.urandom(24).hex()
    request.db.insert("sessions", token=token, user_id=user_id)
    response = json_response({"user": {"id": user_id, "username": username}})
    response.headers["Set-Cookie"] = f"{COOKIE}={token}; Path=/; HttpOnly; SameSite=Lax"
    return response


@route("GET", "/api/session", public=True)
def show_session(request: Request) -> Row:
    return {"user": request.user or None}


@route("POST", "/api/users", public=True)
def sign_up(request: Request) -> Response:
    username = validation.text(request, "username", "Username", 30)
    password = validation.text(request, "password", "Password", 200)
    if not re.fullmatch(r"[A-Za-z0-9_-]{3,}", username):
        raise HttpError(400, "A username needs 3 or more letters, digits, hyphens or underscores.")
    if len(password) < 8:
        raise HttpError(400, "A password needs at least 8 characters.")
    if request.db.one("SELECT id FROM users WHERE username = ?", username):
        raise HttpError(409, "That username is taken.")
    salt = os.urandom(16)
    user_id = request.db.insert(
        "users", username=username, salt=salt, password_hash=hash_password(password, salt)
    )
    return start_session(request, user_id, username)


@route("POST", "/api/session", public=True)
def sign_in(request: Request) -> Response:
    username = validation.text(request, "username", "Username", 30)
    password = validation.text(request, "password", "Password", 200)
    user = request.db.one("SELECT * FROM users WHERE username = ?", username)
    if user is None or not hmac.compare_digest(
        user["password_hash"], hash_password(password, user["salt"])
    ):
        raise HttpError(401, "Wrong username or password.")
    return start_session(request, user["id"], user["username"])


@route("DELETE", "/api/session")
def sign_out(request: Request) -> Response:
    request.db.run("DELETE FROM sessions WHERE token = ?", request.cookies[COOKIE])
    response = json_response({"user": None})
    response.headers["Set-Cookie"] = f"{COOKIE}=; Path=/; Max-Age=0"
    return response
