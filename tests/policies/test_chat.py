import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.errors import UserError
from pd_gym.policies import registry
from pd_gym.policies.chat import Reply
from pd_gym.policies.history import MessageHistory
from pd_gym.policies.journal import EventLog
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.spec.run import AgentConfig, Usage
from tests.policies.model_server import DISCONNECT, NO_RESPONSE, build_completion
from tests.policies.support import SUBMIT_ACTION, VIEW_ACTION
from tests.rollout.lamps import generate_gold_actions


def assert_transcript_matches_requests(transcript, model):
    prompts = [
        [event.message for event in context[:index]]
        for context in transcript.contexts
        for index, event in enumerate(context)
        if event.sampled
    ]
    assert prompts == [request["messages"] for request in model.requests]


@pytest.mark.integration
def test_openai_policy_passes_and_reports_usage(run_policy, model, lamps, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-test")
    last_completion = build_completion(*generate_gold_actions(lamps[0]), SUBMIT_ACTION, VIEW_ACTION)
    last_completion["usage"]["prompt_tokens_details"] = {"cached_tokens": 600}
    model.set_responses(
        build_completion(VIEW_ACTION), build_completion(text="Let me think."), last_completion
    )
    job_result, transcript = run_policy(prompt="Be brief.", request={"temperature": 0.5})
    assert (job_result.record.outcome, job_result.record.steps) == ("pass", 3)
    assert dict(job_result.record.usage) == pytest.approx(
        {"prompt_tokens": 3000, "cached_tokens": 600, "reply_tokens": 300, "cost": 0.0084}
    )
    assert model.authorization_headers == {"Bearer key-of-the-test"}
    first_request = model.requests[0]
    assert (first_request["model"], first_request["temperature"]) == ("tiny", 0.5)
    assert [message["content"] for message in first_request["messages"]] == [
        "Be brief.",
        lamps[0].statement,
    ]
    for old, new in itertools.pairwise(request["messages"] for request in model.requests):
        assert new[: len(old)] == old
    assert_transcript_matches_requests(transcript, model)
    assert "The red lamp is on" in transcript.patch


@pytest.mark.integration
def test_token_records_omit_shared_prefix(run_policy, model):
    responses = [
        build_completion(VIEW_ACTION, prompt_token_ids=[1, 2]),
        build_completion(SUBMIT_ACTION, prompt_token_ids=[1, 2, 3, 9]),
    ]
    for completion in responses:
        completion["choices"][0] |= {
            "token_ids": [3, 4],
            "logprobs": {"content": [{"logprob": -1}] * 2},
        }
    model.set_responses(*responses)
    tokens = [event.tokens for event in run_policy()[1].contexts[0] if event.sampled]
    assert [(record.shared, record.prompt, record.reply) for record in tokens] == [
        (0, (1, 2), (3, 4)),
        (3, (9,), (3, 4)),
    ]
    assert tokens[0].logprobs == (-1, -1)


@pytest.mark.parametrize(
    "failure", [(429, "slow down"), (500, ""), (200, "{}"), NO_RESPONSE, DISCONNECT]
)
@pytest.mark.integration
def test_server_failure_is_retried_then_ungraded(run_policy, model, failure):
    model.set_responses(failure)
    job_result, _ = run_policy(timeout=0.5 if failure == NO_RESPONSE else 60)
    assert (job_result.record.outcome, job_result.record.stop_reason) == ("ungraded", "fault")
    assert "tried 3 times" in job_result.record.error and not job_result.pause_run
    assert len(model.requests) == 3 or failure == NO_RESPONSE
    assert (job_result.record.usage.cost == 0) == (failure[0] in (429, 500))


@pytest.mark.integration
def test_passing_workspace_is_ungraded_after_server_failure(run_policy, model, lamps):
    model.set_responses(
        (429, ""), (503, ""), build_completion(*generate_gold_actions(lamps[0])), (500, "")
    )
    record = run_policy()[0].record
    assert (record.outcome, record.stop_reason) == ("ungraded", "fault")


@pytest.mark.parametrize(
    "error_response",
    [(401, "bad key-of-the-test"), (429, "insufficient_quota"), (400, "no tools here")],
)
@pytest.mark.integration
def test_auth_quota_and_config_errors_pause_without_retry(
    run_policy, model, error_response, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-test")
    model.set_responses(error_response)
    job_result, _ = run_policy()
    assert (
        job_result.pause_run
        and job_result.record.outcome == "ungraded"
        and len(model.requests) == 1
    )
    assert "key-of-the-test" not in job_result.record.error


@pytest.mark.parametrize(
    ("responses", "limits", "reason", "request_count"),
    [
        ([build_completion(text="Done.")], {}, "no_tool_call", 3),
        ([build_completion(VIEW_ACTION)], {"episode_tokens": 200}, "tokens", 2),
        ([build_completion(VIEW_ACTION)], {"episode_cost": 0.007}, "cost", 3),
        ([build_completion(VIEW_ACTION)], {"context": 300, "reply_tokens": 100}, "context", 0),
        (
            [build_completion(VIEW_ACTION), (400, "maximum context length is 9")],
            {},
            "context",
            None,
        ),
    ],
)
@pytest.mark.integration
def test_limit_ends_episode_with_grade(run_policy, model, responses, limits, reason, request_count):
    model.set_responses(*responses)
    record = run_policy(**limits)[0].record
    assert (record.outcome, record.stop_reason) == ("fail", reason)
    assert request_count in (None, len(model.requests))


@pytest.mark.integration
def test_long_episode_compacts_rarely_and_fits_context(run_policy, model):
    def create_response(request):
        completion = build_completion(VIEW_ACTION if len(model.requests) < 60 else SUBMIT_ACTION)
        return completion | {"usage": {"prompt_tokens": len(json.dumps(request)) // 3}}

    model.response_factory = create_response
    job_result, transcript = run_policy(context=9000, reply_tokens=1000)
    assert job_result.record.stop_reason == "submit"
    assert 2 <= len(transcript.contexts) <= 6
    assert max(len(json.dumps(request)) // 3 for request in model.requests) < 8100
    assert_transcript_matches_requests(transcript, model)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.integers(0, 3000), min_size=1, max_size=3)),
    st.integers(100, 4000),
)
def test_compaction_fits_limit_and_keeps_calls_with_results(turns, max_tokens):
    history = MessageHistory("system", "statement", 10, EventLog())
    for turn_index, sizes in enumerate(turns):
        history.add_reply({"role": "assistant", "content": str(turn_index)}, 0, None)
        for size in sizes:
            history.add_message(
                {"role": "tool", "tool_call_id": str(turn_index), "content": "x" * size}
            )
    original_keys = [
        message.get("tool_call_id") or message["content"] for message in history.messages
    ]
    if history.compact_messages(max_tokens):
        compacted_keys = [
            message.get("tool_call_id") or message["content"] for message in history.messages[2:]
        ]
        assert history.token_count <= max_tokens and history.messages[2]["role"] == "assistant"
        assert compacted_keys == original_keys[-len(compacted_keys) :]


class InvalidJsonModel:
    async def complete(self, messages, tools):
        call = {"id": "1", "function": {"name": "view", "arguments": "{not json"}}
        fields = (
            {"tool_calls": [call]} if len(messages) == 2 else {"content": "Oh.", "tool_calls": []}
        )
        return Reply({"role": "assistant", **fields}, Usage(reply_tokens=5))


class RaisingPolicy:
    async def play(self, episode):
        raise KeyError("a bug")


@pytest.mark.integration
def test_custom_model_runs_in_agent_loop(run_policy):
    job_result, transcript = run_policy(f"{__name__}:InvalidJsonModel")
    assert (job_result.record.stop_reason, job_result.record.usage.reply_tokens) == (
        "no_tool_call",
        20,
    )
    assert "is not JSON" in transcript.contexts[0][3].message["content"]


@pytest.mark.integration
def test_policy_exception_is_graded(run_policy):
    record = run_policy(f"{__name__}:RaisingPolicy")[0].record
    assert (record.outcome, record.error) == ("fail", "KeyError: 'a bug'")
    assert record.stop_reason == "policy_error"


@pytest.mark.parametrize(
    ("policy", "expected_error"),
    [
        ("orakle", "the nearest is 'oracle'"),
        ("openai:", "the nearest is 'openai:MODEL'"),
        ("openai:tiny", "needs --base-url"),
        ("no_such_module:Mine", "cannot import"),
        (f"{__name__}:InvalidJsonModl", "the nearest is 'InvalidJsonModel'"),
        (f"{__name__}:EventLog", "needs `async def play`"),
    ],
)
def test_invalid_policy_name_raises(policy, expected_error):
    with pytest.raises(UserError, match=expected_error):
        registry.create_policy(AgentConfig(policy=policy), EndpointConfig(base_url=""))
