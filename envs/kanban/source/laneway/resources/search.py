"""Finding cards on a board by text or by label."""

from ..access import get_board, load
from ..db import Row
from ..router import route
from ..web import Request

MAX_RESULTS = 20


@route("GET", "/api/boards/{board_id}/search")
def search_cards(request: Request, board_id: int) -> Row:
    """Find the open cards whose title or description holds every word of the query."""
    get_board(request, board_id)
    words = request.query.get("q", "").casefold().split()
    cards = request.db.all(
        """SELECT cards.id, cards.title, description, lists.title AS list_title
           FROM cards JOIN lists ON lists.id = list_id
           WHERE board_id = ? AND NOT cards.archived AND NOT lists.archived
           ORDER BY lists.position, lists.id, cards.position, cards.id""",
        board_id,
    )
    matches = []
    for card in cards:
        haystack = f"{card['title']} {card.pop('description')}".casefold()
        if words and all(word in haystack for word in words):
            matches.append(card)
    return {"total": len(matches), "cards": matches[:MAX_RESULTS]}


@route("GET", "/api/labels/{label_id}/cards")
def cards_with_label(request: Request, label_id: int) -> Row:
    label = load(request, "labels", label_id, "label")
    get_board(request, label["board_id"])
    rows = request.db.all(
        """SELECT card_id FROM card_labels
           JOIN cards ON cards.id = card_id JOIN lists ON lists.id = list_id
           WHERE label_id = ? AND NOT cards.archived AND NOT lists.archived ORDER BY card_id""",
        label_id,
    )
    return {"name": label["name"], "card_ids": [row["card_id"] for row in rows]}
