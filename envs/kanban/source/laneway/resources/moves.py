"""Moving cards within and between lists."""

from .. import ordering, validation
from ..access import get_card, get_list
from ..db import Row
from ..router import route
from ..web import HttpError, Request
from . import activity


def destination(request: Request, card: Row) -> Row:
    target = get_list(request, validation.integer(request, "list_id"))
    if target["board_id"] != card["board_id"] or target["archived"]:
        raise HttpError(400, "Choose an open list on the same board.")
    return target


@route("POST", "/api/cards/{card_id}/drop")
def drop_card(request: Request, card_id: int) -> Row:
    """Place a card just before another one, or last when before_id is null."""
    card = get_card(request, card_id)
    target = destination(request, card)
    ids = [other for other in ordering.card_ids(request.db, target["id"]) if other != card_id]
    if request.json.get("before_id") is None:
        ids.append(card_id)
    else:
        before_id = validation.integer(request, "before_id")
        if before_id not in ids:
            raise HttpError(409, "The list has changed. Reload and try again.")
        ids.insert(ids.index(before_id), card_id)
    ordering.renumber(request.db, "cards", ids)
    if target["id"] != card["list_id"]:
        request.db.run("UPDATE cards SET list_id = ? WHERE id = ?", target["id"], card_id)
        activity.record(request, card["board_id"], f"moved {card['title']} to {target['title']}")
    return {"position": ids.index(card_id) + 1}


@route("POST", "/api/cards/{card_id}/move")
def move_card(request: Request, card_id: int) -> Row:
    """Send a card to the top or the bottom of a list."""
    card = get_card(request, card_id)
    target = destination(request, card)
    place = validation.text(request, "place", "Position", 6)
    if place not in ("top", "bottom"):
        raise HttpError(400, "Choose the top or the bottom of the list.")
    ids = [other for other in ordering.card_ids(request.db, target["id"]) if other != card_id]
    ids.insert(0 if place == "top" else len(ids), card_id)
    request.db.run("UPDATE cards SET list_id = ? WHERE id = ?", target["id"], card_id)
    ordering.renumber(request.db, "cards", ids)
    activity.record(request, card["board_id"], f"moved {card['title']} to {target['title']}")
    return {"list_title": target["title"], "place": place}
