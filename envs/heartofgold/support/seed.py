"""Creates the database: two people, an agent, and one project with work in every column."""

import importlib
import sqlite3
from datetime import datetime, timedelta

PASSWORD = "copper-kettle-41"
DRAFTS = {
    "Price the winter tyres": ("Ask both wholesalers for a quote.", "workshop", "robin"),
    "Repaint the shop sign": ("The letters have faded on the street side.", "frontage", "morgan"),
    "Count the spare spokes": ("Sort them by length first.", "stockroom", "tinker"),
}
QUESTIONS = {
    "Order a truing stand": "Bench model or floor model?",
    "Print the service cards": "How many do we need for spring?",
    "Book the window cleaner": "Which weekday suits us?",
}
CLAIMED = ["Photograph the tandems", "Update the hire rates", "Translate the brochure"]


class Earlier(datetime):
    """Ages are shown in whole days, so the seed lies well between two of them."""

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - timedelta(hours=60)


def fill(db) -> None:
    from heartofgold.services import actors, claims, comments, oauth, projects, tasks

    actors.create_actor(db, None, "morgan", "human", "Morgan Reyes", "admin", PASSWORD)
    actors.create_actor(db, None, "robin", "human", "Robin Okafor", "member", PASSWORD)
    actors.create_actor(db, None, "tinker", "agent", "Tinker")
    morgan, robin, tinker = (actors.caller_by_id(db, number) for number in (1, 2, 3))
    plan = "Open on **Saturdays** from April."
    projects.create_project(db, morgan, "SHOP", "Bicycle shop", plan)
    projects.add_column(db, morgan, "SHOP", "Someday")

    for title, (description, label, assignee) in DRAFTS.items():
        tasks.create_task(db, robin, "SHOP", title, description, assignee=assignee, labels=[label])
    for title, question in QUESTIONS.items():
        task = tasks.create_task(db, robin, "SHOP", title, column="Ready")
        comments.request_input(db, tinker, task.ref, question)
    for number, title in enumerate(CLAIMED, 1):
        task = tasks.create_task(db, robin, "SHOP", title, column="Ready")
        claims.claim_task(db, tinker, task.ref, f"session-{number}")
    tasks.create_task(db, robin, "SHOP", "Mend the pump", "", "The hose is new.", "Review")
    tasks.create_task(db, robin, "SHOP", "Lead a tour", column="Someday", blocked_by=["SHOP-10"])

    for client in ("Desk assistant", "Stock checker", "Night clerk"):
        address, key = "http://localhost/callback", client.lower().replace(" ", "-")
        oauth.register_client(db, key, {"client_name": client, "redirect_uris": [address]})
        code = oauth.create_code(db, key, tinker.id, address, True, "", ["board"], None)
        oauth.exchange_code(db, key, code)


def main() -> None:
    importlib.import_module("libraries")
    from heartofgold.config import load_settings
    from heartofgold.db import Database, prepare_database
    from heartofgold.services import common

    common.datetime = Earlier
    path = load_settings().db_path
    prepare_database(path)
    db = Database(path)
    fill(db)
    db.dispose()
    # One file, which reading does not change.
    sqlite3.connect(path).executescript("PRAGMA journal_mode=DELETE; VACUUM;")


if __name__ == "__main__":
    main()
