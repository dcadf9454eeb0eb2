"""No output of a chat model makes its episode `ungraded` or stops the run."""

import json
import pickle
import re

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pd_gym.policies.history import MessageHistory
from pd_gym.policies.replies import normalize_function_call
from tests.policies.malformed_output import MALFORMED_ARGUMENTS
from tests.policies.model_server import build_completion
from tests.policies.support import SUBMIT_ACTION, VIEW_ACTION, ListEventLog

TEXT = st.text(st.characters() | st.sampled_from("\0\ud800\udfff"), max_size=5)
SCALARS = st.sampled_from([None, True, 1, 1 << 70, b"x", *MALFORMED_ARGUMENTS.values()])
VALUES = st.recursive(
    SCALARS | TEXT | st.floats(),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TEXT, values, max_size=2),
    max_leaves=4,
)
FUNCTIONS = st.fixed_dictionaries(
    {}, optional={"name": st.just("view") | VALUES, "arguments": VALUES}
)
CALLS = st.fixed_dictionaries(
    {"function": FUNCTIONS | VALUES},
    optional={"id": st.sampled_from(["a", "call00000", "call00001"]) | VALUES, "type": VALUES},
)
REPLIES = st.fixed_dictionaries(
    {"tool_calls": st.lists(CALLS | VALUES, max_size=3) | VALUES},
    optional={"role": VALUES, "content": VALUES, "reasoning": VALUES},
)


def validate_history(messages):
    """Raise for a history that a strict server rejects."""
    orjson.dumps(messages)
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    assert len({call["id"] for call in calls}) == len(calls)
    for call in calls:
        assert call["id"] and call["type"] == "function"
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call["function"]["name"])
        arguments = call["function"]["arguments"]
        assert isinstance(
            orjson.loads(arguments) if isinstance(arguments, str) else arguments, dict
        )


def build_raw_completion(call_text):
    """Return a response whose only tool call is `call_text`, which need not be parsable."""
    return 200, '{"choices": [{"message": {"tool_calls": [' + call_text + "]}}]}"


def build_view_completion(arguments_text):
    function = '{"name": "view", "arguments": ' + arguments_text + "}"
    return build_raw_completion('{"id": "a", "function": ' + function + "}")


@settings(max_examples=150)
@given(st.lists(REPLIES, min_size=1, max_size=3))
@example([{"tool_calls": [{"id": "a", "function": {"name": "view"}}] * 2}] * 2)
def test_any_reply_gives_valid_history_and_storable_events(replies):
    history = MessageHistory("system", "statement", 0, event_log := ListEventLog())
    for reply in replies:
        history.add_reply(reply, 0, None)
    validate_history(history.messages)
    assert {message["role"] for message in history.messages[2:]} == {"assistant"}
    for event in pickle.loads(pickle.dumps(event_log.events)):
        event.model_dump_json()


def test_valid_reply_is_unchanged():
    function = {"name": "view", "arguments": '{ "path":"é" }'}
    call = {"id": "f.view:0", "type": "function", "function": function, "extra": {"key": "value"}}
    reply = {"role": "assistant", "content": None, "reasoning": "Hm.", "tool_calls": [call]}
    history = MessageHistory("system", "statement", 0, ListEventLog())
    assert history.add_reply(reply, 0, None) == history.messages[-1] == reply


def test_unserializable_arguments_become_text():
    nested_list = []
    for _ in range(5000):
        nested_list = [nested_list]
    for value in (nested_list, 10**5000, {1}):
        function = normalize_function_call({"name": "view", "arguments": {"path": value}})
        assert function["arguments"].startswith("<not serializable")


@pytest.mark.integration
def test_malformed_calls_give_error_observations(run_policy, model):
    texts = [*MALFORMED_ARGUMENTS.values(), '{"path": "\ud800"}']
    unparsable_names = ("truncated", "nested 5000")
    objects = [text for name, text in MALFORMED_ARGUMENTS.items() if name not in unparsable_names]
    calls = ["null", "{}", '{"function": 1}', '{"id": [], "function": {"name": 1}}']
    names = ["", "no such tool", "\ud800", "<|im_end|>", "x" * 1000]
    responses = [
        *(build_view_completion(json.dumps(text)) for text in texts),
        *map(build_view_completion, objects),
        *map(build_raw_completion, calls),
        *(build_completion({"name": name}) for name in names),
    ]
    model.set_responses(*responses, build_completion(SUBMIT_ACTION))
    job_result, transcript = run_policy()
    assert (job_result.record.outcome, job_result.record.stop_reason) == ("fail", "submit")
    assert [turn.error for turn in transcript.turns] == [True] * len(responses) + [False]
    validate_history(model.requests[-1]["messages"])
    assert pickle.loads(pickle.dumps(transcript)).model_dump_json()
    first_call = transcript.contexts[0][2].message["tool_calls"][0]
    assert first_call["function"]["arguments"] == MALFORMED_ARGUMENTS["truncated"]


VIEW = build_completion(VIEW_ACTION)
MALFORMED_CHOICE = {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
HUGE_WRITE = {"name": "write", "arguments": {"path": "a", "content": "x" * (5 << 20)}}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("responses", "stop_reason"),
    [
        ([build_view_completion(MALFORMED_ARGUMENTS["nested 5000"])], "no_tool_call"),
        ([(400, '{"code": "tool_use_failed", "text": "insufficient_quota"}')], "no_tool_call"),
        ([(500, "error parsing tool call")], "no_tool_call"),
        ([{"choices": [MALFORMED_CHOICE]}], "no_tool_call"),
        ([VIEW, (400, "disallowed special token")], "policy_error"),
        ([VIEW, (500, "jinja2.exceptions.TemplateError")], "policy_error"),
        ([VIEW, (403, "flagged by moderation")], "policy_error"),
        ([build_completion(text="credit balance"), (422, "input: credit balance")], "policy_error"),
        ([VIEW, (500, "context size has been exceeded")], "context"),
        ([VIEW, (429, "Request too large for tiny")], "context"),
        ([build_completion(HUGE_WRITE, usage=None)], "context"),
    ],
)
def test_provoked_server_error_is_graded(run_policy, model, responses, stop_reason):
    model.set_responses(*responses)
    job_result, _ = run_policy()
    assert (job_result.record.outcome, job_result.record.stop_reason) == ("fail", stop_reason)
    assert not job_result.pause_run


@pytest.mark.integration
@pytest.mark.parametrize(
    ("response", "pauses_run"),
    [
        ((500, "Internal error"), False),
        ((403, "Forbidden"), False),
        ((400, "credit balance"), True),
    ],
)
def test_unprovoked_server_error_is_ungraded(run_policy, model, response, pauses_run):
    model.set_responses(VIEW, response)
    job_result, _ = run_policy()
    assert (job_result.record.outcome, job_result.pause_run) == ("ungraded", pauses_run)
