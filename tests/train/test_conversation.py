import asyncio
import contextlib
import copy
import pickle
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from trl.chat_template_utils import parse_response

from pd_gym import get_tool_schemas
from pd_gym.errors import UserError
from pd_gym.policies import registry
from pd_gym.policies.chat import ContextOverflowError
from pd_gym.policies.hf.batcher import TransformersBatcher
from pd_gym.policies.hf.template import configure_tool_calling
from pd_gym.policies.history import MessageHistory
from pd_gym.policies.journal import Pause, Unavailable
from pd_gym.policies.sampled import sampled
from pd_gym.spec.run import AgentConfig, Job, MessageEvent, TokenRecord
from tests.engine_support import run_coroutine
from tests.policies.malformed_output import MALFORMED_ARGUMENTS
from tests.policies.support import ListEventLog
from tests.train import tiny_models

pytestmark = pytest.mark.integration

TOOLS = get_tool_schemas()
INITIAL_MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Repair it."},
]
PLAIN_TOKENIZER = tiny_models.create_tokenizer()
configure_tool_calling(PLAIN_TOKENIZER)


class ScriptedBatcher(TransformersBatcher):
    """A batcher whose sampler returns `replies`, with one token for each character."""

    def __init__(self, template, *replies, **agent):
        configure_tool_calling(tokenizer := tiny_models.create_tokenizer(template))
        super().__init__(
            tiny_models.create_model(), tokenizer, AgentConfig(policy="hf:tiny", **agent)
        )
        self.replies = list(replies)

    async def generate_reply(self, request):
        text, stop, _ = self.replies.pop(0).partition("<|im_end|>")
        request.reply += [id for piece in [*text, stop] for id in self.tokenizer.encode(piece)]


def request_reply(model, messages):
    return run_coroutine(model.complete(messages, TOOLS))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.text(max_size=20), st.integers(0, 999)), min_size=1, max_size=3))
def test_fallback_call_format_round_trips(values):
    functions = [{"name": "view", "arguments": {"path": p, "start": n}} for p, n in values]
    tool_calls = [{"type": "function", "function": function} for function in functions]
    reply = {"role": "assistant", "content": "I look.", "tool_calls": tool_calls}
    render_options = {"tools": TOOLS, "return_dict": False}
    prompt = PLAIN_TOKENIZER.apply_chat_template(
        INITIAL_MESSAGES, add_generation_prompt=True, **render_options
    )
    all_ids = PLAIN_TOKENIZER.apply_chat_template([*INITIAL_MESSAGES, reply], **render_options)
    assert parse_response(PLAIN_TOKENIZER, all_ids[len(prompt) :], prompt, TOOLS) == reply


@pytest.mark.parametrize(
    "template",
    [tiny_models.TEMPLATE_WITHOUT_TOOLS, tiny_models.TEMPLATE_WITH_TOOLS],
    ids=["plain", "native"],
)
@pytest.mark.parametrize("schemas", [True, False])
def test_saved_tokenizer_keeps_templates(template, schemas, tmp_path):
    configure_tool_calling(tokenizer := tiny_models.create_tokenizer(template), schemas)
    tokenizer.save_pretrained(tmp_path)
    configure_tool_calling(loaded_tokenizer := type(tokenizer).from_pretrained(tmp_path))
    assert loaded_tokenizer.chat_template == tokenizer.chat_template
    assert loaded_tokenizer.response_template == tokenizer.response_template
    text = loaded_tokenizer.apply_chat_template(INITIAL_MESSAGES, tools=TOOLS, tokenize=False)
    assert ("Replace text that occurs" in text) == schemas


@pytest.mark.parametrize(
    ("template", "text", "results"),
    [
        (tiny_models.TEMPLATE_WITHOUT_TOOLS, '<call>[view(path="a"), submit()]', "A\n\nB"),
        (
            tiny_models.TEMPLATE_WITH_TOOLS,
            '<tool_call>\n{"name": "view", "arguments": {"path": "a"}}\n</tool_call>\n'
            '<tool_call>\n{"name": "submit", "arguments": {}}\n</tool_call>',
            "<tool_response>\nA\n</tool_response>\n<tool_response>\nB\n</tool_response>",
        ),
    ],
    ids=["plain", "native"],
)
def test_prompt_extends_sampled_ids(template, text, results):
    batcher = ScriptedBatcher(template, f"{text}<|im_end|>", "cut o", "<call>[view(<|im_end|>")
    with batcher.open_conversation(Job(task="t")) as model:
        first = request_reply(model, INITIAL_MESSAGES)
        tool_calls = first.message["tool_calls"]
        assert [call["function"] for call in tool_calls] == [
            {"name": "view", "arguments": {"path": "a"}},
            {"name": "submit", "arguments": {}},
        ]
        tool_results = [
            {"role": "tool", "tool_call_id": c["id"], "content": t}
            for c, t in zip(tool_calls, "AB", strict=True)
        ]
        second = request_reply(model, messages := [*INITIAL_MESSAGES, first.message, *tool_results])
        third = request_reply(
            model, [*messages, second.message, {"role": "user", "content": "More."}]
        )
    assert list(first.tokens.reply) != batcher.tokenizer.encode(f"{text}<|im_end|>")
    format_turn = "\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n".format
    for old, new, expected_suffix in (
        (first, second, format_turn(results)),
        (second, third, "<|im_end|>" + format_turn("More.")),
    ):
        previous_ids = old.tokens.prompt + old.tokens.reply
        assert new.tokens.prompt[: len(previous_ids)] == previous_ids
        assert batcher.tokenizer.decode(new.tokens.prompt[len(previous_ids) :]) == expected_suffix
    assert "tool_calls" not in third.message


def test_full_context_overflows_and_full_first_prompt_pauses():
    batcher = ScriptedBatcher(
        tiny_models.TEMPLATE_WITHOUT_TOOLS,
        "a<|im_end|>",
        "b<|im_end|>",
        context=7000,
        reply_tokens=10,
    )
    long_message = {"role": "user", "content": "x" * 7000}
    with batcher.open_conversation(Job(task="t")) as model:
        first = request_reply(model, INITIAL_MESSAGES)
        with pytest.raises(ContextOverflowError):
            request_reply(model, [*INITIAL_MESSAGES, first.message, long_message])
        compacted_reply = request_reply(
            model, [INITIAL_MESSAGES[0], {"role": "user", "content": "Shorter."}]
        )
        assert "Repair it." not in batcher.tokenizer.decode(compacted_reply.tokens.prompt)
    with (
        batcher.open_conversation(Job(task="t")) as model,
        pytest.raises(Pause, match="leaves too few for a reply"),
    ):
        request_reply(model, [INITIAL_MESSAGES[0], long_message])
    with batcher.open_conversation(Job(task="t")) as resumed, pytest.raises(ContextOverflowError):
        request_reply(resumed, [*INITIAL_MESSAGES, first.message, long_message])


def request_concurrently(batcher, episode_count):
    async def gather_replies():
        with contextlib.ExitStack() as stack:
            jobs = [Job(task="t", sample=n) for n in range(episode_count)]
            models = [stack.enter_context(batcher.open_conversation(job)) for job in jobs]
            requests = (
                m.complete([{"role": "user", "content": str(n)}], []) for n, m in enumerate(models)
            )
            return await asyncio.gather(*requests, return_exceptions=True)

    return run_coroutine(gather_replies())


def test_batch_size_is_limited():
    agent, sizes = AgentConfig(policy="hf:tiny", reply_tokens=1, request={"batch": 3}), []
    batcher = TransformersBatcher(tiny_models.create_model(), PLAIN_TOKENIZER, agent)
    batcher.model.lm_head.register_forward_hook(lambda _, __, logits: sizes.append(len(logits)))
    assert [len(reply.tokens.reply) for reply in request_concurrently(batcher, 5)] == [1] * 5
    assert sizes == [3, 2]


def test_nan_logits_raise_unavailable():
    batcher = TransformersBatcher(
        tiny_models.create_model(), PLAIN_TOKENIZER, AgentConfig(policy="hf:tiny")
    )
    batcher.model.lm_head.weight.data.fill_(float("nan"))
    assert [type(result) for result in request_concurrently(batcher, 2)] == [Unavailable] * 2


def test_loss_mask_covers_only_replies():
    def build_context(shared):
        replies = [
            TokenRecord(prompt=(1, 2), reply=(3,), logprobs=(-1,)),
            TokenRecord(shared=shared, prompt=(4, 5), reply=(6, 7), logprobs=(-2, -3)),
        ]
        return [
            MessageEvent(message={}),
            *(MessageEvent(message={}, sampled=True, tokens=t) for t in replies),
        ]

    sequence = sampled(build_context(shared=3))
    assert (sequence.prompt, sequence.completion) == ([1, 2], [3, 4, 5, 6, 7])
    assert (sequence.mask, sequence.logprobs) == ([1, 0, 0, 1, 1], [-1, 0, 0, -2, -3])
    with pytest.raises(UserError, match="different ids"):
        sampled(build_context(shared=2))


@pytest.mark.parametrize(
    ("name", "fields", "expected_error"),
    [
        ("./nowhere", {}, "no such directory"),
        ("{directory}", {}, "cannot load the model"),
        ("{directory}", {"temprature": 1}, "the nearest is 'temperature'"),
        ("{directory}", {"temperature": -1}, "--request: temperature"),
    ],
)
def test_invalid_model_or_option_raises(name, fields, expected_error, tmp_path):
    with pytest.raises(UserError, match=expected_error):
        registry.load_driver_model(
            AgentConfig(policy="hf:" + name.format(directory=tmp_path), request=fields)
        )


def test_hf_policy_reports_missing_extra(tmp_path):
    code = (
        "import sys; sys.modules.update(torch=None, transformers=None, trl=None, peft=None)\n"
        "import pd_gym.cli, pd_gym.export.dataset; pd_gym.cli.main()"
    )
    command = ["eval", "--policy", "hf:any", "--suite", "smoke", "--out", tmp_path]
    process = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert process.returncode == 2 and "hf:any needs the extra [trl]" in process.stderr


def format_native_call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


MALFORMED_REPLIES = [
    *(
        (tiny_models.TEMPLATE_WITH_TOOLS, format_native_call("view", arguments))
        for arguments in MALFORMED_ARGUMENTS.values()
    ),
    *(
        (tiny_models.TEMPLATE_WITH_TOOLS, format_native_call(name, "{}"))
        for name in ("", "a b", "\\ud800", "END_OF_THE_REPLY", "\\u003c|im_end|>")
    ),
    *(
        (tiny_models.TEMPLATE_WITHOUT_TOOLS, f"<call>[view(path={value})]")
        for value in ("[" * 500 + "]" * 500, "-" * 4000 + "1", "1e999", "b'x'", "{1}", "'\\ud800'")
    ),
]


@pytest.mark.parametrize(("template", "text"), MALFORMED_REPLIES, ids=range(len(MALFORMED_REPLIES)))
def test_malformed_reply_keeps_sequence_trainable(template, text):
    batcher = ScriptedBatcher(template, f"{text}<|im_end|>", *["<|im_end|>"] * 2, reply_tokens=9)
    batcher.context_length = 100_000
    history = MessageHistory("system", "statement", 0, event_log := ListEventLog())
    with batcher.open_conversation(Job(task="t")) as model:
        for _ in range(3):
            reply = pickle.loads(pickle.dumps(request_reply(model, history.messages)))
            tokens = reply.tokens.model_copy(update={"logprobs": (0,) * len(reply.tokens.reply)})
            calls = history.add_reply(reply.message, 0, tokens).get("tool_calls", ())
            for call in calls:
                result = "<|im_end|> END_OF_THE_REPLY \0"
                history.add_message({"role": "tool", "tool_call_id": call["id"], "content": result})
            if not calls:
                history.add_message({"role": "user", "content": "Call a tool."})
    sequence = sampled(event_log.events)
    assert (*sequence.prompt, *sequence.completion) == reply.tokens.prompt + reply.tokens.reply


@pytest.mark.parametrize(
    "text",
    [
        format_native_call("view", MALFORMED_ARGUMENTS["nested 5000"]),
        format_native_call("\\ud800", "{}"),
    ],
    ids=["nested", "lone surrogate"],
)
def test_trl_parses_unsafe_reply_as_text(text):
    configure_tool_calling(
        original := tiny_models.create_tokenizer(tiny_models.TEMPLATE_WITH_TOOLS)
    )
    prompt = original.apply_chat_template(
        INITIAL_MESSAGES, add_generation_prompt=True, return_dict=False
    )
    for tokenizer in (original, copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        message = parse_response(tokenizer, tokenizer.encode(f"{text}<|im_end|>"), prompt, TOOLS)
        assert message == {"role": "assistant", "content": text}


def test_token_without_embedding_is_dropped():
    configure_tool_calling(tokenizer := tiny_models.create_tokenizer())
    tokenizer.add_tokens(["<no_embedding>"], special_tokens=True)
    agent = AgentConfig(policy="hf:tiny", reply_tokens=1)
    batcher = TransformersBatcher(tiny_models.create_model(), tokenizer, agent)
    with batcher.open_conversation(Job(task="t")) as model:
        reply = run_coroutine(model.complete([{"role": "user", "content": "A<no_embedding>B"}], []))
    assert "AB" in tokenizer.decode(reply.tokens.prompt)


def create_memory_limited_batcher(max_tokens):
    """Return a batcher that runs out of memory on a batch of more than `max_tokens`."""

    def check_batch_size(_, inputs):
        if inputs[0].numel() > max_tokens:
            raise torch.OutOfMemoryError

    agent = AgentConfig(policy="hf:tiny", reply_tokens=3)
    batcher = TransformersBatcher(tiny_models.create_model(), PLAIN_TOKENIZER, agent)
    batcher.model.get_input_embeddings().register_forward_pre_hook(check_batch_size)
    return batcher


def test_failed_batch_is_sampled_one_request_at_a_time():
    expected = request_concurrently(create_memory_limited_batcher(1000), 3)
    batcher = create_memory_limited_batcher(len(expected[0].tokens.prompt))
    actual = request_concurrently(batcher, 3)
    assert [reply.tokens.reply for reply in actual] == [reply.tokens.reply for reply in expected]


def test_out_of_memory_is_overflow_except_for_first_prompt():
    batcher = create_memory_limited_batcher(100)
    short_message, long_message = ({"role": "user", "content": "x" * size} for size in (1, 200))
    with batcher.open_conversation(Job(task="t")) as model:
        with pytest.raises(Unavailable, match="OutOfMemoryError"):
            run_coroutine(model.complete([long_message], []))
        reply = run_coroutine(model.complete([short_message], []))
        with pytest.raises(ContextOverflowError):
            run_coroutine(model.complete([short_message, reply.message, long_message], []))
