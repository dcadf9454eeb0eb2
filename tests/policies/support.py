"""Helpers that run a chat policy in this process."""

from pd_gym.policies.journal import EventLog

SUBMIT_ACTION = {"name": "submit"}
VIEW_ACTION = {"name": "view", "arguments": {"path": "index.html"}}


class ListEventLog(EventLog):
    def __init__(self):
        super().__init__()
        self.events = []

    def record_event(self, event):
        self.events.append(event)
