"""A board's labels and the cards that carry them."""

from .. import validation
from ..access import get_board, get_card, load
from ..db import Database, Row
from ..router import route
from ..web import HttpError, Request

COLORS = ("green", "yellow", "red", "purple", "blue")


def for_board(db: Database, board_id: int) -> list[Row]:
    return db.all(
        "SELECT id, name, color FROM labels WHERE board_id = ? ORDER BY name, id", board_id
    )


def for_card(db: Database, card_id: int) -> list[Row]:
    return db.all(
        """SELECT id, name, color FROM labels JOIN card_labels ON label_id = id
           WHERE card_id = ? ORDER BY name, id""",
        card_id,
    )


@route("POST", "/api/boards/{board_id}/labels")
def create_label(request: Request, board_id: int) -> Row:
    get_board(request, board_id)
    name = validation.text(request, "name", "Label name", 30)
    color = validation.text(request, "color", "Colour", 10)
    if color not in COLORS:
        raise HttpError(400, "Choose one of the listed colours.")
    if request.db.one("SELECT id FROM labels WHERE board_id = ? AND name = ?", board_id, name):
        raise HttpError(409, "This board already has a label with that name.")
    return {"id": request.db.insert("labels", board_id=board_id, name=name, color=color)}


@route("DELETE", "/api/labels/{label_id}")
def delete_label(request: Request, label_id: int) -> Row:
    label = load(request, "labels", label_id, "label")
    get_board(request, label["board_id"])
    card_count = request.db.run("DELETE FROM card_labels WHERE label_id = ?", label_id)
    request.db.run("DELETE FROM labels WHERE id = ?", label_id)
    return {"card_count": card_count}


@route("PUT", "/api/cards/{card_id}/labels/{label_id}")
def set_card_label(request: Request, card_id: int, label_id: int) -> Row:
    card = get_card(request, card_id)
    label = load(request, "labels", label_id, "label")
    if label["board_id"] != card["board_id"]:
        raise HttpError(404, "That label does not exist.")
    if validation.flag(request, "applied"):
        request.db.run("INSERT OR IGNORE INTO card_labels VALUES (?, ?)", card_id, label_id)
    else:
        request.db.run(
            "DELETE FROM card_labels WHERE card_id = ? AND label_id = ?", card_id, label_id
        )
    return {"labels": for_card(request.db, card_id)}
