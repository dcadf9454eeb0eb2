"""Loads rows on behalf of the signed-in user. Other people's rows look like missing ones."""

from .db import Row
from .web import HttpError, Request


def load(request: Request, table: str, row_id: int, noun: str) -> Row:
    row = request.db.one(f"SELECT * FROM {table} WHERE id = ?", row_id)
    if row is None:
        raise HttpError(404, f"That {noun} does not exist.")
    return row


def get_board(request: Request, board_id: int) -> Row:
    board = load(request, "boards", board_id, "board")
    if board["user_id"] != request.user["id"]:
        raise HttpError(404, "That board does not exist.")
    return board


def get_list(request: Request, list_id: int) -> Row:
    board_list = load(request, "lists", list_id, "list")
    get_board(request, board_list["board_id"])
    return board_list


def get_card(request: Request, card_id: int) -> Row:
    card = load(request, "cards", card_id, "card")
    board_list = get_list(request, card["list_id"])
    return {**card, "board_id": board_list["board_id"], "list_title": board_list["title"]}
