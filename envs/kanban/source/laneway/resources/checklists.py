"""Checklists and their items. A cleared item is kept, but no longer counts."""

from .. import ordering, validation
from ..access import get_card, load
from ..db import Database, Row, today
from ..router import route
from ..web import HttpError, Request
from . import activity


def get_checklist(request: Request, checklist_id: int) -> tuple[Row, Row]:
    checklist = load(request, "checklists", checklist_id, "checklist")
    return checklist, get_card(request, checklist["card_id"])


def get_item(request: Request, item_id: int) -> tuple[Row, Row]:
    item = load(request, "checklist_items", item_id, "item")
    _, card = get_checklist(request, item["checklist_id"])
    return item, card


def progress(db: Database, card_id: int) -> Row | None:
    return db.one(
        """SELECT COUNT(*) AS total, COALESCE(SUM(done), 0) AS done
           FROM checklist_items JOIN checklists ON checklists.id = checklist_id
           WHERE card_id = ? AND cleared_on IS NULL""",
        card_id,
    )


def for_card(db: Database, card_id: int) -> list[Row]:
    rows = db.all("SELECT * FROM checklists WHERE card_id = ? ORDER BY id", card_id)
    for checklist in rows:
        items = db.all(
            "SELECT * FROM checklist_items WHERE checklist_id = ? ORDER BY id", checklist["id"]
        )
        checklist["items"] = [item for item in items if not item["cleared_on"]]
        checklist["cleared"] = [item for item in items if item["cleared_on"]]
    return rows


@route("POST", "/api/cards/{card_id}/checklists")
def create_checklist(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    title = validation.text(request, "title", "Checklist title", 80)
    checklist_id = request.db.insert("checklists", card_id=card_id, title=title)
    activity.record(request, card["board_id"], f"added the checklist {title} to {card['title']}")
    return {"id": checklist_id}


@route("DELETE", "/api/checklists/{checklist_id}")
def delete_checklist(request: Request, checklist_id: int) -> Row:
    checklist, card = get_checklist(request, checklist_id)
    request.db.run("DELETE FROM checklists WHERE id = ?", checklist_id)
    activity.record(request, card["board_id"], f"deleted the checklist {checklist['title']}")
    return {"title": checklist["title"]}


@route("POST", "/api/checklists/{checklist_id}/items")
def create_item(request: Request, checklist_id: int) -> Row:
    get_checklist(request, checklist_id)
    text = validation.text(request, "text", "Item", 200)
    return {"id": request.db.insert("checklist_items", checklist_id=checklist_id, text=text)}


@route("PUT", "/api/items/{item_id}/done")
def tick_item(request: Request, item_id: int) -> Row:
    item, card = get_item(request, item_id)
    done = validation.flag(request, "done")
    request.db.run("UPDATE checklist_items SET done = ? WHERE id = ?", done, item_id)
    if done:
        activity.record(request, card["board_id"], f"ticked {item['text']} on {card['title']}")
    return {"done": done}


@route("PUT", "/api/checklists/{checklist_id}/hide-done")
def hide_done_items(request: Request, checklist_id: int) -> Row:
    get_checklist(request, checklist_id)
    hidden = validation.flag(request, "hidden")
    request.db.run("UPDATE checklists SET hide_done = ? WHERE id = ?", hidden, checklist_id)
    return {"hidden": hidden}


@route("POST", "/api/checklists/{checklist_id}/clear")
def clear_hidden_items(request: Request, checklist_id: int) -> Row:
    checklist, _ = get_checklist(request, checklist_id)
    if not checklist["hide_done"]:
        raise HttpError(409, "This checklist has no hidden items.")
    cleared = request.db.run(
        """UPDATE checklist_items SET cleared_on = ?
           WHERE checklist_id = ? AND done AND cleared_on IS NULL""",
        today(),
        checklist_id,
    )
    request.db.run("UPDATE checklists SET hide_done = 0 WHERE id = ?", checklist_id)
    return {"cleared": cleared}


@route("POST", "/api/items/{item_id}/reopen")
def reopen_item(request: Request, item_id: int) -> Row:
    item, card = get_item(request, item_id)
    if not item["cleared_on"]:
        raise HttpError(409, "That item has not been cleared.")
    request.db.run("UPDATE checklist_items SET cleared_on = NULL, done = 0 WHERE id = ?", item_id)
    activity.record(request, card["board_id"], f"reopened {item['text']} on {card['title']}")
    return {"text": item["text"]}


@route("POST", "/api/items/{item_id}/convert")
def convert_item(request: Request, item_id: int) -> Row:
    """Replace an item with a card at the foot of the same list."""
    item, card = get_item(request, item_id)
    card_id = request.db.insert(
        "cards",
        list_id=card["list_id"],
        title=item["text"],
        position=ordering.next_card_position(request.db, card["list_id"]),
        created_on=today(),
    )
    request.db.run("DELETE FROM checklist_items WHERE id = ?", item_id)
    activity.record(request, card["board_id"], f"converted {item['text']} to a card")
    return {"id": card_id, "list_title": card["list_title"]}
