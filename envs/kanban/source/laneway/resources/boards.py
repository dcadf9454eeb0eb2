"""Boards."""

from .. import validation
from ..access import get_board
from ..db import Row, today
from ..router import route
from ..web import HttpError, Request
from . import activity, labels, lists


@route("GET", "/api/boards")
def list_boards(request: Request) -> Row:
    boards = request.db.all(
        """SELECT id, title, starred, created_on FROM boards
           WHERE user_id = ? ORDER BY title COLLATE NOCASE, id""",
        request.user["id"],
    )
    return {"boards": boards}


@route("POST", "/api/boards")
def create_board(request: Request) -> Row:
    title = validation.text(request, "title", "Board title", 80)
    user_id = request.user["id"]
    if request.db.one("SELECT id FROM boards WHERE user_id = ? AND title = ?", user_id, title):
        raise HttpError(409, "You already have a board with that title.")
    board_id = request.db.insert("boards", user_id=user_id, title=title, created_on=today())
    activity.record(request, board_id, "created this board")
    return {"id": board_id, "title": title}


@route("GET", "/api/boards/{board_id}")
def show_board(request: Request, board_id: int) -> Row:
    board = get_board(request, board_id)
    board["lists"] = lists.for_board(request.db, board_id)
    board["labels"] = labels.for_board(request.db, board_id)
    return board


@route("PUT", "/api/boards/{board_id}/title")
def rename_board(request: Request, board_id: int) -> Row:
    board = get_board(request, board_id)
    title = validation.text(request, "title", "Board title", 80)
    clash = request.db.one(
        "SELECT id FROM boards WHERE user_id = ? AND title = ? AND id != ?",
        board["user_id"],
        title,
        board_id,
    )
    if clash:
        raise HttpError(409, "You already have a board with that title.")
    request.db.run("UPDATE boards SET title = ? WHERE id = ?", title, board_id)
    activity.record(request, board_id, f"renamed this board to {title}")
    return {"title": title}


@route("PUT", "/api/boards/{board_id}/star")
def star_board(request: Request, board_id: int) -> Row:
    board = get_board(request, board_id)
    starred = validation.flag(request, "starred")
    request.db.run("UPDATE boards SET starred = ? WHERE id = ?", starred, board_id)
    return {"title": board["title"], "starred": starred}


@route("DELETE", "/api/boards/{board_id}")
def delete_board(request: Request, board_id: int) -> Row:
    board = get_board(request, board_id)
    request.db.run("DELETE FROM boards WHERE id = ?", board_id)
    return {"title": board["title"]}
