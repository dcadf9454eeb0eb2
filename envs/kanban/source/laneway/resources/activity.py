"""The record of what happened on a board."""

from ..access import get_board
from ..db import Row, today
from ..router import route
from ..web import Request

FEED_LENGTH = 30


def record(request: Request, board_id: int, summary: str) -> None:
    request.db.insert(
        "activity",
        board_id=board_id,
        user_id=request.user["id"],
        summary=summary,
        created_on=today(),
    )


@route("GET", "/api/boards/{board_id}/activity")
def show_activity(request: Request, board_id: int) -> Row:
    get_board(request, board_id)
    entries = request.db.all(
        """SELECT username, summary, created_on FROM activity JOIN users ON users.id = user_id
           WHERE board_id = ? ORDER BY activity.id DESC LIMIT ?""",
        board_id,
        FEED_LENGTH,
    )
    days: dict[str, list[Row]] = {}
    for entry in entries:
        days.setdefault(entry.pop("created_on"), []).append(entry)
    return {"days": [{"date": day, "entries": found} for day, found in days.items()]}
