"""Loads the components that this project uses, in place of a search through all entry points."""

import importlib

ENVIRONMENT = "/state/env"
MODULES = (
    "trac.admin.web_ui", "trac.attachment", "trac.db.sqlite_backend", "trac.mimeview.patch",
    "trac.notification.api", "trac.notification.mail", "trac.notification.prefs",
    "trac.prefs.web_ui", "trac.search.web_ui", "trac.ticket.admin", "trac.ticket.batch",
    "trac.ticket.notification", "trac.ticket.query", "trac.ticket.report", "trac.ticket.roadmap",
    "trac.ticket.web_ui", "trac.timeline.web_ui", "trac.web.auth", "trac.web.main",
    "trac.web.session", "trac.wiki.interwiki", "trac.wiki.macros", "trac.wiki.web_api",
    "trac.wiki.web_ui", "tracopt.ticket.clone", "tracopt.ticket.deleter",
)  # fmt: skip


def load() -> None:
    for name in MODULES:
        importlib.import_module(name)
    importlib.import_module("trac.env").load_components = lambda *_: None
