"""Archiving, restoring and deleting for good."""

from .. import ordering
from ..access import get_board, get_card, get_list
from ..db import Row
from ..router import route
from ..web import HttpError, Request
from . import activity


@route("GET", "/api/boards/{board_id}/archive")
def show_archive(request: Request, board_id: int) -> Row:
    get_board(request, board_id)
    cards = request.db.all(
        """SELECT cards.id, cards.title, lists.title AS list_title
           FROM cards JOIN lists ON lists.id = list_id
           WHERE board_id = ? AND cards.archived
           ORDER BY cards.title COLLATE NOCASE, cards.id""",
        board_id,
    )
    lists = request.db.all(
        """SELECT id, title FROM lists WHERE board_id = ? AND archived
           ORDER BY title COLLATE NOCASE, id""",
        board_id,
    )
    return {"cards": cards, "lists": lists}


@route("POST", "/api/cards/{card_id}/archive")
def archive_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    if card["archived"]:
        raise HttpError(409, "That card is already archived.")
    request.db.run("UPDATE cards SET archived = 1 WHERE id = ?", card_id)
    activity.record(request, card["board_id"], f"archived {card['title']}")
    return {"title": card["title"]}


@route("POST", "/api/cards/{card_id}/restore")
def restore_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    if get_list(request, card["list_id"])["archived"]:
        raise HttpError(409, f"Restore the list {card['list_title']} first.")
    position = ordering.next_card_position(request.db, card["list_id"])
    request.db.run("UPDATE cards SET archived = 0, position = ? WHERE id = ?", position, card_id)
    activity.record(request, card["board_id"], f"restored {card['title']}")
    return {"list_title": card["list_title"]}


@route("DELETE", "/api/cards/{card_id}")
def delete_card(request: Request, card_id: int) -> Row:
    card = get_card(request, card_id)
    if not card["archived"]:
        raise HttpError(409, "Archive a card before deleting it.")
    request.db.run("DELETE FROM cards WHERE id = ?", card_id)
    activity.record(request, card["board_id"], f"deleted {card['title']}")
    return {"title": card["title"]}


@route("POST", "/api/lists/{list_id}/archive")
def archive_list(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    if board_list["archived"]:
        raise HttpError(409, "That list is already archived.")
    request.db.run("UPDATE lists SET archived = 1 WHERE id = ?", list_id)
    activity.record(request, board_list["board_id"], f"archived the list {board_list['title']}")
    return {"title": board_list["title"]}


@route("POST", "/api/lists/{list_id}/restore")
def restore_list(request: Request, list_id: int) -> Row:
    board_list = get_list(request, list_id)
    position = ordering.next_list_position(request.db, board_list["board_id"])
    request.db.run("UPDATE lists SET archived = 0, position = ? WHERE id = ?", position, list_id)
    activity.record(request, board_list["board_id"], f"restored the list {board_list['title']}")
    return {"title": board_list["title"]}
