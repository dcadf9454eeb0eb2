"""The lists of a board."""

from .. import ordering, validation
from ..access import get_board, get_list
from ..db import Database, Row
from ..router import route
from ..web import HttpError, Request
from . import activity, cards


def for_board(db: Database, board_id: int) -> list[Row]:
    rows = db.all(
        "SELECT id, title FROM lists WHERE board_id = ? AND NOT archived ORDER BY position, id",
        board_id,
    )
    for row in rows:
        row["cards"] = cards.for_list(db, row["id"])
    return rows


@route("POST", "/api/boards/{board_id}/lists")
def create_list(request: Request, board_id: int) -> Row:
    get_board(request, board_id)
    title = validation.text(request, "title", "List title", 60)
    position = ordering.next_list_position(request.db, board_id)
    list_id = request.db.insert("lists", board_id=board_id, title=title, position=position)
    activity.record(request, board_id, f"added the list {title}")
    return {"id": list_id}


@route("PUT", "/api/lists/{list_id}/title")
def rename_list(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    title = validation.text(request, "title", "List title", 60)
    request.db.run("UPDATE lists SET title = ? WHERE id = ?", title, list_id)
    summary = f"renamed the list {board_list['title']} to {title}"
    activity.record(request, board_list["board_id"], summary)
    return {"title": title}


@route("POST", "/api/lists/{list_id}/shift")
def shift_list(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    direction = validation.text(request, "direction", "Direction", 5)
    if direction not in ("left", "right"):
        raise HttpError(400, "A list moves left or right.")
    ids = ordering.list_ids(request.db, board_list["board_id"])
    if list_id not in ids:
        raise HttpError(409, "An archived list cannot be moved.")
    index = ids.index(list_id)
    target = index - 1 if direction == "left" else index + 1
    if not 0 <= target < len(ids):
        raise HttpError(409, "That list is already at the edge of the board.")
    ids[index], ids[target] = ids[target], ids[index]
    ordering.renumber(request.db, "lists", ids)
    return {"position": target + 1}


@route("POST", "/api/lists/{list_id}/sort")
def sort_list(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    rows = request.db.all(
        """SELECT id FROM cards WHERE list_id = ? AND NOT archived
           ORDER BY title COLLATE NOCASE, id""",
        list_id,
    )
    ordering.renumber(request.db, "cards", [row["id"] for row in rows])
    activity.record(request, board_list["board_id"], f"sorted {board_list['title']} by title")
    return {"sorted": len(rows)}
