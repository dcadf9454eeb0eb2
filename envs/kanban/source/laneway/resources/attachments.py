"""Small files attached to cards. They are stored in the database."""

from ..access import get_card, load
from ..db import Database, Row, today
from ..router import route
from ..web import HttpError, Request, Response, download
from . import activity

MAX_BYTES = 1024 * 1024


def for_card(db: Database, card_id: int) -> list[Row]:
    return db.all(
        """SELECT id, filename, LENGTH(content) AS size, created_on FROM attachments
           WHERE card_id = ? ORDER BY id""",
        card_id,
    )


@route("POST", "/api/cards/{card_id}/attachments")
def upload_attachment(request: Request, card_id: int) -> Row:
    """The request body is the file itself; its name comes in the query string."""
    card = get_card(request, card_id)
    filename = request.query.get("name", "").replace("\\", "/").rpartition("/")[2].strip()
    if not 0 < len(filename) <= 120:
        raise HttpError(400, "The file needs a name of at most 120 characters.")
    if not request.body:
        raise HttpError(400, "That file is empty.")
    if len(request.body) > MAX_BYTES:
        raise HttpError(413, "An attachment can be at most 1 MB.")
    attachment_id = request.db.insert(
        "attachments", card_id=card_id, filename=filename, content=request.body, created_on=today()
    )
    activity.record(request, card["board_id"], f"attached {filename} to {card['title']}")
    return {"id": attachment_id, "filename": filename}


@route("GET", "/api/attachments/{attachment_id}")
def download_attachment(request: Request, attachment_id: int) -> Response:
    attachment = load(request, "attachments", attachment_id, "attachment")
    get_card(request, attachment["card_id"])
    return download(attachment["content"], attachment["filename"], "application/octet-stream")


@route("DELETE", "/api/attachments/{attachment_id}")
def delete_attachment(request: Request, attachment_id: int) -> Row:
    attachment = load(request, "attachments", attachment_id, "attachment")
    card = get_card(request, attachment["card_id"])
    request.db.run("DELETE FROM attachments WHERE id = ?", attachment_id)
    summary = f"removed {attachment['filename']} from {card['title']}"
    activity.record(request, card["board_id"], summary)
    return {"filename": attachment["filename"]}
