"""Comments on cards, newest first."""

from .. import validation
from ..access import get_card, load
from ..db import Database, Row, today
from ..router import route
from ..web import Request
from . import activity

MAX_LENGTH = 2000


def for_card(db: Database, card_id: int) -> list[Row]:
    return db.all(
        """SELECT comments.id, username, body, edited, created_on
           FROM comments JOIN users ON users.id = user_id
           WHERE card_id = ? ORDER BY comments.id DESC""",
        card_id,
    )


@route("POST", "/api/cards/{card_id}/comments")
def create_comment(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    body = validation.text(request, "body", "Comment", MAX_LENGTH)
    comment_id = request.db.insert(
        "comments", card_id=card_id, user_id=request.user["id"], body=body, created_on=today()
    )
    activity.record(request, card["board_id"], f"commented on {card['title']}")
    return {"id": comment_id}


@route("PUT", "/api/comments/{comment_id}")
def edit_comment(request: Request, comment_id: int) -> Row:
    comment = load(request, "comments", comment_id, "comment")
    get_card(request, comment["card_id"])
    body = validation.text(request, "body", "Comment", MAX_LENGTH)
    if body != comment["body"]:
        request.db.run("UPDATE comments SET body = ?, edited = 1 WHERE id = ?", body, comment_id)
    return {"body": body}


@route("DELETE", "/api/comments/{comment_id}")
def delete_comment(request: Request, comment_id: int) -> Row:
    comment = load(request, "comments", comment_id, "comment")
    card = get_card(request, comment["card_id"])
    request.db.run("DELETE FROM comments WHERE id = ?", comment_id)
    activity.record(request, card["board_id"], f"deleted a comment on {card['title']}")
    return {"id": comment_id}
