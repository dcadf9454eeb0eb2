"""Positions of the lists on a board and of the cards in a list."""

from .db import Database


def list_ids(db: Database, board_id: int) -> list[int]:
    rows = db.all(
        "SELECT id FROM lists WHERE board_id = ? AND NOT archived ORDER BY position, id", board_id
    )
    return [row["id"] for row in rows]


def card_ids(db: Database, list_id: int) -> list[int]:
    rows = db.all(
        "SELECT id FROM cards WHERE list_id = ? AND NOT archived ORDER BY position, id", list_id
    )
    return [row["id"] for row in rows]


def next_list_position(db: Database, board_id: int) -> int:
    return int(
        db.value("SELECT COALESCE(MAX(position), 0) + 1 FROM lists WHERE board_id = ?", board_id)
    )


def next_card_position(db: Database, list_id: int) -> int:
    return int(
        db.value("SELECT COALESCE(MAX(position), 0) + 1 FROM cards WHERE list_id = ?", list_id)
    )


def renumber(db: Database, table: str, ids: list[int]) -> None:
    for position, row_id in enumerate(ids, start=1):
        db.run(f"UPDATE {table} SET position = ? WHERE id = ?", position, row_id)
