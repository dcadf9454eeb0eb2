"""What a snapshot shows, and finding an element in it again."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.browser.locators import build_locator, find_node
from pd_gym.browser.normalization import normalize_text
from pd_gym.browser.snapshot import SnapshotNode
from pd_gym.spec.trace import Locator


@pytest.mark.integration
def test_snapshot_renders_expected_lines(page):
    page.load_html(
        """<title>Shop</title><h1>Basket</h1><div class=a><div><span>Two</span> items</div></div>
        <p hidden>No</p><p aria-hidden=true>No</p><p style="visibility: hidden">No</p>
        <i style="visibility: hidden; cursor: pointer" draggable=true></i>
        <ul><li><s>Milk</s></li></ul><label>Code <input type=password value=abc></label>
        <select aria-label=Size><option>S<option selected>M</select>
        <button id=close disabled></button>"""
    )
    assert list(page.snapshot.render_lines())[1:] == [
        "title: Shop",
        '- heading "Basket" [ref=e2]',
        '- text "Two items" [ref=e4]',
        "- list [ref=e5]",
        '  - listitem "Milk" [struck] [ref=e6]',
        '- textbox "Code" [type=password] [ref=e8]: "•••"',
        '- combobox "Size" [ref=e9]: "M"',
        '  - option "S"',
        '  - option "M"',
        "- button [disabled] [id=close] [ref=e10]",
    ]


@pytest.mark.integration
def test_modal_dialog_hides_other_nodes(page):
    page.load_html("Behind<dialog id=d>In front</dialog><script>d.showModal()</script>")
    assert page.node_names == ["", "In front"]


@pytest.mark.integration
def test_locator_matches_row_in_other_markup_and_order(page):
    rows = [f"<tr><td>{name}<td><button>Delete</button>" for name in ("Milk", "Rice", "Tea")]
    page.load_html(f"<table>{''.join(rows)}</table>")
    locator = build_locator(
        page.snapshot.nodes, [n for n in page.snapshot.nodes if n.role == "button"][1]
    )
    assert locator == Locator(role="button", name="Delete", near="Rice")
    rows = [f"<li><button onclick=say('{n}')>delete</button><b>{n}</b>" for n in ("Tea", "Milk")]
    page.load_html(f"<ul>{''.join(rows)}</ul>")
    assert find_node(page.snapshot.nodes, locator) is None
    page.load_html(f"<ul>{''.join(rows)}{rows[0].replace('Tea', 'Rice')}</ul>")
    page.perform_action("click", find_node(page.snapshot.nodes, locator).ref)
    assert page.logged_messages == ["Rice"]


NAMES = st.sampled_from(["", "Edit", "edit", "Milk", "Milk 2", "Oat milk", "7", "9:41", "×"])
ROLES = st.sampled_from(["button", "link", "text", "heading", "listitem", "row", "option"])
HINTS = st.sampled_from(["", "id=a", "class=b"])


@st.composite
def generate_node_lists(draw):
    nodes, max_depth = [], 0
    for ref in range(1, draw(st.integers(1, 25)) + 1):
        depth, role, name = draw(st.integers(0, max_depth)), draw(ROLES), draw(NAMES)
        hint = "" if name else draw(HINTS)
        nodes.append(SnapshotNode(depth, role, name, 0 if role == "option" else ref, [], "", hint))
        max_depth = depth + (role not in ("text", "option"))
    return nodes


@settings(max_examples=200)
@given(generate_node_lists(), st.lists(NAMES, max_size=2))
def test_built_locator_finds_its_node(nodes, preferred_texts):
    for node in nodes:
        if node.ref:
            assert find_node(nodes, build_locator(nodes, node, preferred_texts)) == node


@pytest.mark.parametrize("time", ["09:41:07", "9:41 PM", "3 minutes ago", "just now"])
def test_normalize_text_masks_time_of_day(time):
    assert (
        normalize_text(f"Paid 12.50,  {time}")
        == normalize_text("Paid 12.50 , 0:00")
        != normalize_text("Paid 12.51, 0:00")
    )
