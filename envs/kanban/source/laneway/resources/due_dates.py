"""Due dates."""

from datetime import date

from .. import validation
from ..access import get_card
from ..db import Row
from ..router import route
from ..web import HttpError, Request
from . import activity

SOON_DAYS = 3


def status(card: Row) -> str | None:
    if card["due_on"] is None:
        return None
    if card["due_done"]:
        return "complete"
    days_left = (date.fromisoformat(card["due_on"]) - date.today()).days
    if days_left < 0:
        return "overdue"
    return "soon" if days_left <= SOON_DAYS else "upcoming"


@route("PUT", "/api/cards/{card_id}/due")
def set_due_date(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    try:
        due_on = date.fromisoformat(validation.text(request, "due_on", "Due date", 10)).isoformat()
    except ValueError:
        raise HttpError(400, "That is not a valid date.") from None
    request.db.run("UPDATE cards SET due_on = ?, due_done = 0 WHERE id = ?", due_on, card_id)
    activity.record(request, card["board_id"], f"set a due date on {card['title']}")
    return {"due_on": due_on}


@route("PUT", "/api/cards/{card_id}/due/done")
def complete_due_date(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    if card["due_on"] is None:
        raise HttpError(409, "This card has no due date.")
    done = validation.flag(request, "done")
    request.db.run("UPDATE cards SET due_done = ? WHERE id = ?", done, card_id)
    verb = "completed" if done else "reopened"
    activity.record(request, card["board_id"], f"{verb} {card['title']}")
    return {"done": done}


@route("DELETE", "/api/cards/{card_id}/due")
def remove_due_date(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    request.db.run("UPDATE cards SET due_on = NULL, due_done = 0 WHERE id = ?", card_id)
    activity.record(request, card["board_id"], f"removed the due date from {card['title']}")
    return {"due_on": None}
