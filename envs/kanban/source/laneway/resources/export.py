"""A board as a spreadsheet."""

import csv
import io
import re

from ..access import get_board
from ..router import route
from ..web import Request, Response, download
from . import labels

COLUMNS = ("List", "Card", "Description", "Labels", "Due date")


def safe_cell(value: str) -> str:
    """Stop a spreadsheet from reading the text as a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value


@route("GET", "/api/boards/{board_id}/export")
def export_board(request: Request, board_id: int) -> Response:
    board = get_board(request, board_id)
    cards = request.db.all(
        """SELECT cards.*, lists.title AS list_title FROM cards JOIN lists ON lists.id = list_id
           WHERE board_id = ? AND NOT cards.archived AND NOT lists.archived
           ORDER BY lists.position, lists.id, cards.position, cards.id""",
        board_id,
    )
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(COLUMNS)
    for card in cards:
        names = "; ".join(label["name"] for label in labels.for_card(request.db, card["id"]))
        cells = (card["list_title"], card["title"], card["description"], names, card["due_on"])
        writer.writerow(safe_cell(cell or "") for cell in cells)
    slug = re.sub(r"[^a-z0-9]+", "-", board["title"].lower()).strip("-") or "board"
    response = download(output.getvalue().encode(), f"{slug}.csv", "text/csv; charset=utf-8")
    response.headers["X-Card-Count"] = str(len(cards))
    return response
