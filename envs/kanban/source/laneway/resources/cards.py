"""Cards: their summaries on the board and their full details."""

from .. import ordering, validation
from ..access import get_card, get_list
from ..db import Database, Row, today
from ..router import route
from ..web import HttpError, Request
from . import activity, attachments, checklists, comments, due_dates, labels


def for_list(db: Database, list_id: int) -> list[Row]:
    rows = db.all(
        """SELECT id, title, due_on, due_done, description != '' AS has_description,
                  (SELECT COUNT(*) FROM comments WHERE card_id = cards.id) AS comment_count,
                  (SELECT COUNT(*) FROM attachments WHERE card_id = cards.id) AS attachment_count
           FROM cards WHERE list_id = ? AND NOT archived ORDER BY position, id""",
        list_id,
    )
    for card in rows:
        card["labels"] = labels.for_card(db, card["id"])
        card["progress"] = checklists.progress(db, card["id"])
        card["due_status"] = due_dates.status(card)
    return rows


@route("POST", "/api/lists/{list_id}/cards")
def create_card(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    if board_list["archived"]:
        raise HttpError(409, "Cards cannot be added to an archived list.")
    title = validation.text(request, "title", "Card title", 200)
    position = ordering.next_card_position(request.db, list_id)
    card_id = request.db.insert(
        "cards", list_id=list_id, title=title, position=position, created_on=today()
    )
    activity.record(request, board_list["board_id"], f"added {title} to {board_list['title']}")
    return {"id": card_id}


@route("GET", "/api/cards/{card_id}")
def show_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    card["due_status"] = due_dates.status(card)
    card["labels"] = labels.for_card(request.db, card_id)
    card["checklists"] = checklists.for_card(request.db, card_id)
    card["attachments"] = attachments.for_card(request.db, card_id)
    card["comments"] = comments.for_card(request.db, card_id)
    return card


@route("PUT", "/api/cards/{card_id}/title")
def rename_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    title = validation.text(request, "title", "Card title", 200)
    request.db.run("UPDATE cards SET title = ? WHERE id = ?", title, card_id)
    activity.record(request, card["board_id"], f"renamed {card['title']} to {title}")
    return {"title": title}


@route("PUT", "/api/cards/{card_id}/description")
def describe_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    description = validation.text(request, "description", "Description", 5000, required=False)
    request.db.run("UPDATE cards SET description = ? WHERE id = ?", description, card_id)
    activity.record(request, card["board_id"], f"updated the description of {card['title']}")
    return {"description": description}


@route("POST", "/api/cards/{card_id}/copy")
def copy_card(request: Request, card_id: int) -> Row:
    """Put a copy, with the same description, due date and labels, right below the card."""
    card = get_card(request, card_id)
    title = validation.text(request, "title", "Title of the copy", 200)
    ids = ordering.card_ids(request.db, card["list_id"])
    if card_id not in ids:
        raise HttpError(409, "An archived card cannot be copied.")
    copy_id = request.db.insert(
        "cards",
        list_id=card["list_id"],
        title=title,
        description=card["description"],
        due_on=card["due_on"],
        position=0,
        created_on=today(),
    )
    request.db.run(
        "INSERT INTO card_labels SELECT ?, label_id FROM card_labels WHERE card_id = ?",
        copy_id,
        card_id,
    )
    ids.insert(ids.index(card_id) + 1, copy_id)
    ordering.renumber(request.db, "cards", ids)
    activity.record(request, card["board_id"], f"copied {card['title']} as {title}")
    return {"id": copy_id, "title": title}
