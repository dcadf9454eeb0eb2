"""Screenshots and points, from the environment to a model and into a dataset."""

import base64
import io
import json
import re

import gymnasium
import pytest
from PIL import Image

from pd_gym.browser.tab import Tab
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.policies import registry
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.policies.history import MessageHistory
from pd_gym.policies.journal import EventLog
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.regrade import regrade_patches
from pd_gym.rollout.workers.episode_runner import EpisodeRunner
from pd_gym.spec import images, run
from tests.engine_support import get_app_digests, run_job
from tests.gym.agent import FIX_TICK_ACTION, SUBMIT_ACTION, GymAgent
from tests.policies.model_server import build_completion
from tests.report.synthetic_runs import PersistentEventLog, create_run_directory

pytestmark = pytest.mark.integration

WHITE, RED, BLACK = (255, 255, 255), (255, 0, 0), (0, 0, 0)
PAINT_ACTION = build_tool_call(
    "edit", path="index.html", old="<h1>", new="<body style='background: red'><h1>"
)
CLICK_TARGET_HTML = """<button
style="position: fixed; left: 600px; top: 300px; width: 99px; height: 99px"
onclick="this.textContent = `Hit ${event.clientX} ${event.clientY}`">Pad</button>"""


def create_env(**settings):
    return gymnasium.make("pd_gym/Repair-v0", apps=["pantry"], **settings)


def get_center_color(file):
    if isinstance(file, str) and file.startswith(images.DATA_URL_PREFIX):
        file = io.BytesIO(base64.b64decode(file.removeprefix(images.DATA_URL_PREFIX)))
    return tuple(255 * (part > 127) for part in Image.open(file).getpixel((600, 380)))


def test_render_shows_the_reference_beside_current(pantry):
    with create_env(render_mode="rgb_array") as env:
        agent = GymAgent(env, "pantry.tick")
        assert env.render().shape == (800, 2560, 3) and not env.render().any()
        agent.send_action(PAINT_ACTION)
        for target, halves in [("reference", [*WHITE, *BLACK]), ("both", [*WHITE, *RED])]:
            assert env.step(build_tool_call("browser", target=target))[0].keys() == {"text"}
            assert list(env.render()[400, [640, 1920]].flat) == pytest.approx(halves, abs=5)
        assert "x,y" not in json.dumps(env.unwrapped.tools)


def test_text_episode_takes_no_screenshot(pantry, monkeypatch):
    monkeypatch.delattr(Tab, "capture_screenshot")
    with create_env() as env:
        assert 'heading "Pantry"' in GymAgent(env, "pantry.tick").call_browser("both")
        with pytest.raises(UserError, match='render_mode="rgb_array"'):
            env.unwrapped.render()


def test_actions_accept_coordinates(pantry):
    with create_env(screenshots=True) as env:
        assert "x,y" in json.dumps(env.unwrapped.tools)
        agent = GymAgent(env, "pantry.tick")
        agent.call_browser("current")
        agent.call_tool("write", path="index.html", content=CLICK_TARGET_HTML)
        rendered = agent.call_browser("current", "click", ref="610, 333")
        assert re.match(r'at 610,333: (e\d+)\n.*"Hit 610 333" \[ref=\1\]', rendered, re.S)
        assert "outside the window" in agent.call_browser("current", "click", ref="1280,5")


def test_compare_replays_coordinates_as_element(pantry):
    with create_env() as env:
        agent = GymAgent(env, "pantry.tick")
        agent.call_browser("reference")
        assert not agent.call_browser("reference", "click", ref="900,700").startswith(
            ("at", "error")
        )
        assert "Figs" in agent.call_browser("reference", "type", ref="40,90", text="Figs")
        agent.call_tool("edit", path="index.html", old="<h1>", new="<h1 style='height: 300px'>")
        assert agent.call_tool("compare") == "The pages match after each of 2 actions."


def test_compaction_drops_oldest_screenshots_first():
    history = MessageHistory("system", "statement", 0, EventLog())
    for _ in range(8):
        history.add_reply({"role": "assistant", "content": "Looking."}, 0, None)
        history.add_message(
            images.build_screenshot_message({"current": images.encode_data_url(bytes(99_999))})
        )
    assert 8 * images.TOKENS_PER_IMAGE < history.token_count < 9 * images.TOKENS_PER_IMAGE
    assert history.compact_messages(8 * images.TOKENS_PER_IMAGE)
    kinds = "".join("p" if images.get_image_urls(m) else "." for m in history.messages[2:])
    assert kinds == "......p.p.p"


def test_screenshots_reach_model_report_and_exports(pantry, model, command, tmp_path):
    run_directory = create_run_directory(
        tmp_path / "run", apps=get_app_digests(["pantry"]), screenshots=True
    )
    policy = registry.create_policy(
        run.AgentConfig(policy="openai:tiny"), EndpointConfig(base_url=model.url)
    )
    runner = EpisodeRunner("openai:tiny", policy, False)
    for sample, last in enumerate(
        [build_completion(SUBMIT_ACTION), build_completion(FIX_TICK_ACTION, SUBMIT_ACTION)]
    ):
        model.set_responses(
            build_completion(
                PAINT_ACTION, build_tool_call("browser", target="both"), build_tool_call("view")
            ),
            last,
        )
        job = run.Job(task="pantry.tick", sample=sample)
        run_directory.append_record(
            run_job(
                runner, job, PersistentEventLog(run_directory, job), Settings(screenshots=True)
            ).record
        )
    sent = model.requests[-1]["messages"]
    assert [message["role"] for message in sent[3:]] == ["tool", "tool", "tool", "user"]
    assert list(map(get_center_color, images.get_image_urls(sent[-1]))) == [WHITE, RED]
    assert images.DATA_URL_PREFIX not in run_directory.get_episode_path(job, "jsonl").read_text()

    list(
        regrade_patches(
            run_directory, regraded_directory := Folder(tmp_path / "again"), None, None, 2
        )
    )

    def export_row(export_format):
        command(
            "export",
            regraded_directory.path,
            "--format",
            export_format,
            "--out",
            tmp_path / "rows.jsonl",
        )
        return json.loads((tmp_path / "rows.jsonl").read_text())

    assert export_row("openai")["messages"][6] == sent[6]
    trl = export_row("trl")
    assert list(map(get_center_color, trl["images"])) == [WHITE, RED]
    kinds = [part["type"] for message in trl["messages"] for part in message["content"]]
    assert kinds == ["text"] * 7 + ["image", "text", "image", "text"]
    for side in ("chosen", "rejected"):
        parts = export_row("preference")[side][4]["content"]
        assert [get_center_color(part["image"]) for part in parts[1::2]] == [WHITE, RED]

    command("report", regraded_directory.path)
    rendered = re.findall(
        r'"(data:image/jpeg[^"]+)"', (regraded_directory.path / "report.html").read_text()
    )
    assert sorted(map(get_center_color, rendered)) == [RED, RED, WHITE, WHITE]

    for screenshot in (regraded_directory.path / "pictures").iterdir():
        screenshot.unlink()
    error_output = command(
        "export", regraded_directory.path, "--format", "trl", "--out", tmp_path / "x", status=2
    )
    assert "lacks the screenshot" in error_output
