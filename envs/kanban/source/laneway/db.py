"""SQLite access. Each request has one connection and one transaction."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any

Row = dict[str, Any]

DATA_DIR = Path(os.environ.get("DATA_DIR", "data"))
DATABASE = DATA_DIR / "laneway.sqlite3"


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def all(self, sql: str, *params: object) -> list[Row]:
        return [dict(row) for row in self.connection.execute(sql, params)]

    def one(self, sql: str, *params: object) -> Row | None:
        row = self.connection.execute(sql, params).fetchone()
        return dict(row) if row else None

    def value(self, sql: str, *params: object) -> Any:
        return self.connection.execute(sql, params).fetchone()[0]

    def run(self, sql: str, *params: object) -> int:
        """Run a statement and return the number of rows it changed."""
        return self.connection.execute(sql, params).rowcount

    def insert(self, table: str, **values: object) -> int:
        """Insert one row and return its id."""
        marks = ", ".join("?" for _ in values)
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})"
        return self.connection.execute(sql, tuple(values.values())).lastrowid or 0


def connect() -> sqlite3.Connection:
    connection = sqlite3.connect(DATABASE, timeout=10, isolation_level=None)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = OFF")
    return connection


def create_schema() -> None:
    DATA_DIR.mkdir(parents=True, exist_ok=True)
    schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
    with closing(connect()) as connection:
        connection.executescript(f"BEGIN; {schema} COMMIT;")


@contextmanager
def transaction(write: bool) -> Iterator[Database]:
    with closing(connect()) as connection, connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield Database(connection)


def today() -> str:
    return date.today().isoformat()
