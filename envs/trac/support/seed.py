"""Creates the project from project.toml."""

import io
import os
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import components

TODAY = datetime.now(UTC).replace(hour=15, minute=0, second=0, microsecond=0)


def days_ago(days: float) -> datetime:
    return TODAY - timedelta(days)


def main() -> None:
    components.load()

    from trac.attachment import Attachment
    from trac.env import Environment
    from trac.perm import PermissionSystem
    from trac.ticket import model
    from trac.wiki.model import WikiPage

    data = tomllib.loads(Path(__file__).with_name("project.toml").read_text())
    options = [(s, key, value) for s, items in data["ini"].items() for key, value in items.items()]
    env = Environment(components.ENVIRONMENT, create=True, options=options)
    os.remove(env.config_file_path + ".sample")
    for subject, action in data["permissions"]:
        PermissionSystem(env).grant_permission(subject, action)
    for table in ("component", "milestone", "version"):
        env.db_transaction(f"DELETE FROM {table}")
    for kind in (model.Component, model.Milestone, model.Version):
        for fields in data[kind.__name__.lower()]:
            item = kind(env)
            for key, value in fields.items():
                setattr(item, key, value if isinstance(value, str) else days_ago(value))
            item.insert()
    for edit in data["page"]:
        page = WikiPage(env, edit["name"])
        page.text = edit["text"]
        page.save(edit["author"], edit.get("comment", ""), days_ago(edit["age"]))
    for fields in data["ticket"]:
        ticket, changes, age = model.Ticket(env), fields.pop("change", ()), fields.pop("age")
        ticket.populate({"status": "new", "type": "defect", "priority": "major", **fields})
        ticket.insert(days_ago(age))
        for change in changes:
            note = change.pop("author"), change.pop("comment", ""), days_ago(change.pop("age"))
            ticket.populate(change)
            ticket.save_changes(*note)
    for file in data["attachment"]:
        attachment, content = Attachment(env, *file["parent"]), file["text"].encode()
        attachment.author, attachment.description = file["author"], file["description"]
        attachment.insert(file["name"], io.BytesIO(content), len(content), days_ago(file["age"]))
    env.shutdown()


if __name__ == "__main__":
    main()
