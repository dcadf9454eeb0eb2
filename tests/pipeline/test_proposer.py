"""`craft --model openai:MODEL`, against a server with scripted replies."""

import pytest

from pd_gym.masking.spans import apply_cuts
from pd_gym.pipeline.craft.proposals import ProposedLineRange, build_cuts_from_ranges
from pd_gym.pipeline.recorder import RejectedError
from pd_gym.spec.catalog import App
from tests.policies.model_server import build_completion

from .support import build_installed_app, create_app, run_cli

BELL_FILES = {
    "index.html": """
        <button>Ring</button>
        <p></p>
        <script src="bell.script"></script>
        """,
    # The planner has no grammar for this suffix, so coverage alone gives no mask.
    "bell.script": """
        let rings = 0;
        function ring() {
          rings += 1;
          const note = document.querySelector("p");
          note.textContent = `Rung ${rings} times`;
          note.title = "Bell";
          note.lang = "en";
          note.dir = "ltr";
        }
        document.querySelector("button").onclick = ring;
        """,
}
SCRIPT = """
[[trace]]
name = "ring"
purpose = "Call for service."
steps = [{ action = "click", on = { role = "button", name = "Ring" } }]
"""


def build_cut_completion(*spans):
    keys = ("path", "start", "end", "stub")
    span_arguments = [dict(zip(keys, span, strict=False)) for span in spans]
    return build_completion({"name": "cut", "arguments": {"spans": span_arguments}})


@pytest.mark.integration
def test_model_spans_are_validated_like_planned_spans(home, model):
    app_directory = create_app(home, BELL_FILES).directory
    (app_directory / "script.toml").write_text(SCRIPT)
    run_cli(home, "mine", "sample")

    def run_craft(logic_reply, ui_reply):
        model.response_factory = lambda request: (
            logic_reply if "Leave the controls" in request["messages"][0]["content"] else ui_reply
        )
        options = ("--model", "openai:tiny", "--base-url", model.url)
        return run_cli(home, "craft", "sample", *options).stdout

    output = run_craft(
        build_cut_completion(("bell.script", 6, 8)), build_completion(text="I would rather not")
    )
    assert "the behaviour survives the mask" in output and "answer is malformed" in output
    assert not App(app_directory).masks
    prompt = model.requests[0]["messages"][0]["content"]
    assert 'click button "Ring"' in prompt and "Call for service." in prompt
    assert "   3 +   rings += 1;" in prompt and "   1 = let rings = 0;" in prompt
    assert "<button>Ring</button>" in prompt

    run_craft(
        build_cut_completion(("bell.script", 1, 10)),
        build_cut_completion(("bell.script", 1, 10), ("index.html", 1, 3, "<p>Hi")),
    )
    masks = App(app_directory).masks
    assert {name: mask.origin for name, mask in masks.items()} == {
        "ring.logic": "model:tiny",
        "ring.logic_and_ui": "model:tiny",
    }
    run_cli(home, "grade", "sample.ring.logic.d1", "--masked", status=1)


SHOP_APP = build_installed_app(
    {
        "shop.py": """
            def pay(bill):
                bill.paid = True
                return bill


            def show(bill):
                return str(bill)
            """,
        "page.html": "<h1>Shop</h1>\n<button>Pay</button>\n",
        "locked.py": "SECRET = 1\n",
    },
    editable=["shop.py", "page.html"],
)


def build_cuts(*spans, scope="logic"):
    ranges = [
        ProposedLineRange(**dict(zip(ProposedLineRange.model_fields, span, strict=False)))
        for span in spans
    ]
    return build_cuts_from_ranges(
        SHOP_APP, ranges, {("shop.py", 2), ("shop.py", 3)}, scope, {frozenset(["pay"])}
    )


def test_stub_replaces_complete_lines():
    masked = apply_cuts(SHOP_APP.source, build_cuts(("shop.py", 2, 3, "    return None")))
    assert masked["shop.py"].startswith(b"def pay(bill):\n    return None\n\n\ndef show")


@pytest.mark.parametrize(
    "stub",
    [
        "pass  # TODO",
        "raise NotImplementedError",
        'return "not implemented"',
        "pass  # pay the bill here",
        "return 'FIXME'",
    ],
)
def test_stub_that_reveals_mask_is_rejected(stub):
    with pytest.raises(RejectedError, match="reveals the mask"):
        build_cuts(("shop.py", 2, 3, f"    {stub}"))


@pytest.mark.parametrize(
    ("spans", "scope", "expected_error"),
    [
        ([("locked.py", 1, 1)], "logic", "not in an editable source file"),
        ([("../shop.py", 1, 1)], "logic", "not in an editable source file"),
        ([("shop.py", 2, 8)], "logic", "outside its file"),
        ([("shop.py", 3, 2)], "logic", "outside its file"),
        ([("shop.py", 1, 3), ("shop.py", 3, 4)], "logic", "overlap"),
        ([], "logic", "no code that the trace runs"),
        ([("shop.py", 6, 7)], "logic", "no code that the trace runs"),
        ([("shop.py", 2, 3, "    return (")], "logic", "does not parse"),
        ([("shop.py", 1, 5), ("page.html", 2, 2)], "logic", "a control that must stay"),
        ([("shop.py", 1, 5)], "logic_and_ui", "remove no control"),
    ],
)
def test_invalid_spans_are_rejected(spans, scope, expected_error):
    with pytest.raises(RejectedError, match=expected_error):
        build_cuts(*spans, scope=scope)
