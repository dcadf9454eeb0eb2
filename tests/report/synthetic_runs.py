"""Run directories that are built without running episodes."""

import json

from pd_gym import get_tool_schemas
from pd_gym.policies.history import MessageHistory
from pd_gym.policies.journal import EventLog
from pd_gym.rollout.folder import Folder
from pd_gym.spec import serialization
from pd_gym.spec.run import AgentConfig, Plan, Record, StartEvent, Turn
from pd_gym.spec.verdict import Reward


def build_record(outcome="pass", lineage="a", depth=1, **fields):
    passed = outcome == "pass"
    defaults = {
        "task": f"shop.{lineage}.d{depth}",
        "app": "shop",
        "kind": "atomic",
        "scope": "logic",
        "targets": (lineage,),
        "policy": "openai:tiny",
        "privileged": False,
        "stop_reason": "submit",
        "reward": passed,
        "chain": passed,
        "stages": (),
    }
    return Record(outcome=outcome, lineage=("root", lineage), depth=depth, **{**defaults, **fields})


def create_run_directory(path, records=(), policy="openai:tiny", **fields):
    defaults = {
        "agent": AgentConfig(policy=policy, prompt="Be brief."),
        "tools": get_tool_schemas(),
        "reward": Reward(),
        "sandbox": "bubblewrap",
        "max_steps": None,
        "seed": 0,
        "samples": 1,
        "curriculum": None,
        "tasks": (),
        "groups": 1,
        "apps": {},
        "versions": {},
    }
    serialization.save_model(Plan(**{**defaults, **fields}), path / "run.json")
    run_directory = Folder(path)
    for group, record in enumerate(records):
        run_directory.append_record(record.model_copy(update={"group": group}))
    return run_directory


class PersistentEventLog(EventLog):
    def __init__(self, run_directory, job):
        super().__init__()
        self.record_event = lambda event: run_directory.record_event(job, event)


class TranscriptBuilder:
    """A builder that saves a model's episode in the same way as the agent loop."""

    def __init__(self, run_directory, record, statement="Mend it."):
        run_directory.append_record(record)
        self.event_log = PersistentEventLog(run_directory, record)
        self.event_log.record_event(StartEvent(statement=statement))
        self.history = MessageHistory("Be brief.", statement, 0, self.event_log)
        self.requests = []
        """The messages of each request, followed by its reply."""

    def add_tool_call(self, name, arguments=None, result="ok", reply_text="", error=False):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        function = {"name": name, "arguments": text}
        call = {"id": f"c{len(self.requests)}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": reply_text, "tool_calls": [call]}
        self.history.add_reply(reply, 0, None)
        self.requests.append(list(self.history.messages))
        self.event_log.record_event(Turn(action=function, text=result, error=error))
        self.history.add_message({"role": "tool", "tool_call_id": call["id"], "content": result})
        return self
