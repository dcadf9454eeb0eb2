"""The API, one module for each resource. Importing a module registers its routes."""

from . import (
    activity,
    archive,
    attachments,
    auth,
    boards,
    cards,
    checklists,
    comments,
    due_dates,
    export,
    labels,
    lists,
    moves,
    search,
)

__all__ = [
    "activity",
    "archive",
    "attachments",
    "auth",
    "boards",
    "cards",
    "checklists",
    "comments",
    "due_dates",
    "export",
    "labels",
    "lists",
    "moves",
    "search",
]
