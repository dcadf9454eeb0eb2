"""`mine --explorer openai:MODEL`, against a server with scripted replies."""

import json
import re

import pytest

from pd_gym.browser.snapshot import PageSnapshot, SnapshotNode
from pd_gym.pipeline.mine.collect import MAX_TURN_COUNT, collect_route
from pd_gym.pipeline.mine.explorer import MAX_CONSECUTIVE_FAILED_ROUNDS
from pd_gym.pipeline.mine.relabel import find_leaked_text
from pd_gym.pipeline.model_client import ModelClient
from pd_gym.pipeline.recorder import RejectedError, RouteRecording
from pd_gym.runtime.install.installer import install_app
from pd_gym.signals.page_state import PageState
from pd_gym.spec.catalog import App
from pd_gym.spec.trace import Locator, Route
from tests.engine_support import create_recorder, run_coroutine
from tests.policies.model_server import build_completion

from .support import (
    build_click_step,
    build_installed_app,
    build_type_step,
    copy_app,
    create_app,
    run_cli,
)


def build_tool_reply(tool, **arguments):
    return build_completion({"name": tool, "arguments": arguments})


def build_plan_reply(*goals):
    return build_tool_reply(
        "plan", goals=[{"goal": goal, "parent": parent} for goal, parent in goals]
    )


def build_action_reply(action, name, **arguments):
    """Return a reply that acts on the element `name` of the last page in the request."""

    def respond(request):
        transcript = "\n".join(message["content"] for message in request["messages"])
        ref = re.findall(rf'(?:button|textbox) "{name}".*\[ref=(e\d+)\]', transcript)[-1]
        return build_tool_reply("browser", action=action, ref=ref, **arguments)

    return respond


def script_replies(model, *replies):
    remaining_replies = list(replies)

    def respond(request):
        reply = remaining_replies.pop(0) if remaining_replies else (401, "the script has ended")
        return reply(request) if callable(reply) else reply

    model.response_factory = respond


def list_prompts(model, tool):
    requests = (
        request for request in model.requests if request["tools"][0]["function"]["name"] == tool
    )
    return [request["messages"][0]["content"] for request in requests]


def run_mine(home, model, status=0):
    options = ("--explorer", "openai:tiny", "--base-url", model.url, "--workers", 1)
    return run_cli(home, "mine", "desk", *options, status=status)


@pytest.mark.integration
def test_explorer_plans_collects_relabels_and_resumes(home, model):
    directory = copy_app(home, "desk").directory
    script_replies(
        model,
        build_plan_reply(
            ("Print a bill", None), ("Evict a guest", "check-inn"), ("Change the theme", None)
        ),
        build_tool_reply("done", problem="there is no printer"),
        build_action_reply("click", "Options"),
        build_action_reply(
            "type", "Motto", text="Ever onward", variants=["Always open", "Mind the step"]
        ),
        build_action_reply("click", "Hang sign"),
        build_tool_reply("done"),
        build_tool_reply(
            "label", name="Hang a sign", purpose="The page then says: our motto is ever onward."
        ),
        build_tool_reply("label", name="Hang a sign", purpose="Put up a motto for visitors."),
    )
    stderr = run_mine(home, model, status=2).stderr
    assert "kept hang-a-sign" in stderr and "answered 401" in stderr.splitlines()[-1]

    (trace,) = App(directory).traces.values()
    assert (trace.origin, trace.purpose) == ("model:tiny", "Put up a motto for visitors.")
    assert trace.inputs == {"motto": ("Ever onward", "Always open", "Mind the step")}
    assert trace.steps[1].on == Locator(role="textbox", name="Motto")
    assert "Our motto is Mind the step" in [signal.text for signal in trace.steps[2].get_signals(2)]

    first_prompt, second_prompt = list_prompts(model, "plan")
    assert "function hangSign" in first_prompt and 'button "Check in"' in first_prompt
    assert "Print a bill: the model did not reach its goal: there is no printer" in second_prompt
    assert "Evict a guest: its parent is not a recorded behaviour" in second_prompt
    first, second = list_prompts(model, "label")
    assert "Our motto is Ever onward" in first and "Change the theme" not in first
    assert "gave away" in second and "gave away" not in first
    assert "$ref" not in json.dumps([request["tools"] for request in model.requests])

    script_replies(
        model,
        build_plan_reply(("Hang another sign", "hang-a-sign")),
        build_action_reply("click", "Options"),
        build_action_reply("type", "Motto", text="Try again"),
        build_action_reply("click", "Hang sign"),
        build_tool_reply("done"),
        build_tool_reply("label", name="again", purpose="Put up another motto."),
        build_plan_reply(),
    )
    stdout = run_mine(home, model).stdout
    assert "kept 0, dropped 1" in stdout and "it runs no new code" in stdout
    assert "- hang-a-sign: Put up a motto for visitors." in list_prompts(model, "plan")[2]
    assert list(App(directory).traces) == ["hang-a-sign"]


@pytest.mark.integration
def test_malformed_plans_end_the_search(home, model):
    copy_app(home, "desk")
    model.set_responses(build_completion(text="Hello"), build_tool_reply("plan", goals="many"))
    assert (
        f"{MAX_CONSECUTIVE_FAILED_ROUNDS}  the model's answer is malformed"
        in run_mine(home, model).stdout
    )


@pytest.fixture
def run_collection(home, model):
    labels = ("Login", "Name", "Again", "Email", "Code")
    page = "".join(f"<label>{label} <input></label>" for label in labels)
    app = create_app(home, {"index.html": page}, extra_toml='crawl.values = { login = "admin" }')
    model_client, recorder = (
        ModelClient("openai:tiny", model.url, 8192),
        create_recorder(install_app(app)),
    )
    return lambda: run_coroutine(collect_route(model_client, recorder, "Fill it in", None))


@pytest.mark.integration
def test_typed_text_becomes_inputs_and_failed_calls_add_no_step(model, run_collection):
    script_replies(
        model,
        build_action_reply("type", "Code", text="a wrong turn"),
        build_tool_reply("browser", action="reset"),
        build_tool_reply("browser", action="click", ref="e999"),
        build_tool_reply("bash", command="ls"),
        build_tool_reply("browser", action="observe"),
        build_action_reply("type", "Login", text="admin"),
        build_action_reply("type", "Name", text="Imogen"),
        build_action_reply("type", "Again", text="Imogen"),
        build_action_reply("type", "Email", text="i@example.org", variants=["j@example.org"]),
        build_action_reply("type", "Code", text="open", variants=["open", "open"]),
        build_tool_reply("done"),
    )
    route = run_collection()
    assert [step.text for step in route.steps] == [
        "admin",
        "${name}",
        "${name}",
        "${email}",
        "open",
    ]
    assert list(route.inputs) == ["name", "email"]
    assert route.inputs["name"][0] == "Imogen" and len(set(route.inputs["name"])) == 3
    assert all("@" in text for text in route.inputs["email"])
    errors = [m["content"] for m in model.requests[-1]["messages"] if m["content"][:6] == "error:"]
    assert len(errors) == 2 and "no ref e999" in errors[0] and "unknown tool" in errors[1]


@pytest.mark.parametrize(
    ("respond", "expected_reason"),
    [
        (build_completion(text="Let me think"), "it called no tool"),
        (build_tool_reply("done"), "it took no step"),
        (build_tool_reply("browser", action="observe"), f"not done after {MAX_TURN_COUNT} turns"),
    ],
)
@pytest.mark.integration
def test_unreached_goal_is_rejected(model, run_collection, respond, expected_reason):
    model.set_responses(respond)
    with pytest.raises(RejectedError, match=expected_reason):
        run_collection()


@pytest.mark.parametrize(
    ("purpose", "leak"),
    [
        ("Pay a bill, and see THANK YOU in return.", "Thank you"),
        ("Pay a bill, which comes to 42.", "42"),
        ("Pay the bill of Rosalind.", "Rosalind"),
        ("Pay a bill through till.js.", "till.js"),
        ("Pay now for a stay, and get a receipt.", ""),
    ],
)
def test_leak_check_finds_output_input_and_file_names(purpose, leak):
    texts = ("Thank you!", "42", "Receipt", "Pay now")
    nodes = [SnapshotNode(0, "text", text, ref, [], "", "") for ref, text in enumerate(texts, 1)]
    steps = [build_type_step("Name", "${name}"), build_click_step("Pay now")]
    inputs = {"name": ("Imogen", "Rosalind", "Viola")}
    route = Route(name="pay", purpose="", inputs=inputs, steps=steps)
    recording = RouteRecording(
        steps,
        [
            PageState(PageSnapshot()),
            PageState(PageSnapshot()),
            PageState(PageSnapshot(nodes=nodes)),
        ],
        [0, 0],
        {},
    )
    assert (
        find_leaked_text(purpose, route, recording, build_installed_app({"js/till.js": ""})) == leak
    )
