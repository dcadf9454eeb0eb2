"""The effect of each browser action on the page."""

import html

import pytest

from pd_gym.browser.snapshot import Download
from pd_gym.errors import ToolError
from tests.browser.page_driver import build_page_url

pytestmark = pytest.mark.integration

SPACER = "<div style='height: 3000px'></div>"


@pytest.mark.parametrize(
    ("option", "events"),
    [("", ["click true"]), ("double", ["click true"] * 2 + ["double"]), ("right", ["menu"])],
)
def test_click_dispatches_trusted_events(page, option, events):
    page.load_html(
        f"""{SPACER}<button onclick="say('click ' + event.isTrusted)" ondblclick="say('double')"
        oncontextmenu="say('menu'); return false">Go</button>"""
    )
    page.perform_action("click", "Go", option)
    assert page.logged_messages == events


def test_click_handles_dialogs_and_reports_them_once(page):
    page.load_html(
        """<button onclick="say(confirm('Sure?'))">Delete</button>
        <button onclick="say(prompt('Name?', 'Ann'))">Rename</button>"""
    )
    for name, option in [("Delete", ""), ("Delete", "dismiss"), ("Rename", "Bo"), ("Rename", "")]:
        page.perform_action("click", name, option)
    page.perform_action("click", "Rename", "dismiss")
    assert page.logged_messages == ["true", "false", "Bo", "Ann", "null"]
    page.perform_action("observe")
    assert page.snapshot.dialogs == ["Name?"]
    page.perform_action("hover", "Delete")
    assert page.snapshot.dialogs == []


def test_click_toggles_hidden_checkbox_through_label(page):
    page.load_html("<label><input type=checkbox hidden>Agree</label>")
    page.perform_action("click", "Agree")
    assert page.find_node("Agree").states == ["checked"]


def test_blank_target_link_opens_in_same_tab(page):
    page.load_html("<a href='/other?say=Arrived' target=_blank>Out</a>")
    page.perform_action("click", "Out")
    assert page.node_names == ["Arrived"]


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("<input value=old", "naïve 日本 🙂 +"),
        ("<input value=old", ""),
        ("<input type=number value=1", "42"),
        ("<input type=date value=2030-01-01", "2036-05-17"),
        ("<textarea", "two\nlines"),
        ("<div contenteditable", "rich"),
        ("<div contenteditable", ""),
    ],
)
def test_type_replaces_the_value(page, field, text):
    page.load_html(f"{field} aria-label=Field oninput=\"say('input')\">old</textarea></div>")
    page.perform_action("type", "Field", text)
    assert page.find_node("Field").value.strip() == text
    assert set(page.logged_messages) == {"input"}


def test_invalid_date_keeps_previous_value(page):
    page.load_html("<input type=date aria-label=Due value=2030-01-01>")
    with pytest.raises(ToolError, match="needs a date in ISO form"):
        page.perform_action("type", "Due", "17 May")
    page.perform_action("observe")
    assert page.find_node("Due").value == "2030-01-01"


def test_select_chooses_option_by_label(page):
    page.load_html(
        """<select aria-label=Size onchange="say(value)"><option>Small<option value=l>Large
        <option disabled>Huge</select>"""
    )
    page.perform_action("select", "Size", "Large")
    assert (page.find_node("Size").value, page.logged_messages) == ("Large", ["l"])
    with pytest.raises(ToolError, match=r'no option "Huge"; it has: Small, Large$'):
        page.perform_action("select", "Size", "Huge")


def test_press_dispatches_key_events(page):
    page.load_html(
        """<form onsubmit="say('sent ' + a.value); return false">
        <input name=a aria-label=First value=old><button onfocus="say('tabbed')">Send</button>"""
    )
    page.perform_action("press", "First", "Control+a")
    for key in ("x", "Space", "Shift+y", "+", "z", "Backspace", "Enter", "Tab"):
        page.perform_action("press", text=key)
    assert page.logged_messages == ["sent x Y+", "tabbed"]


def test_hover_and_focus_dispatch_events(page):
    page.load_html(
        """<style>b { display: none } p:hover b { display: block }</style>
        <p>Menu<b>Entry</b></p><input aria-label=Field onfocus="say('focus')">"""
    )
    assert "Entry" not in page.node_names
    page.perform_action("hover", "Menu")
    assert "Entry" in page.node_names
    page.perform_action("focus", "Field")
    assert page.logged_messages == ["focus"]


def test_scroll_moves_page_or_scroll_container(page):
    page.load_html(
        f"""<div style="height: 100px; overflow: auto" onscroll="say('box ' + scrollTop)">
        Inside{SPACER}</div>{SPACER}<p>End</p><script>onscroll = () => say(scrollY > 0)</script>"""
    )
    page.perform_action("scroll", "Inside", "down")
    page.perform_action("scroll")
    page.perform_action("scroll", text="up")
    page.perform_action("scroll", "End")
    assert page.logged_messages == ["box 80", "true", "false", "true"]


ROWS = """<style>p {{ height: 60px; margin: 0; user-select: none }}</style>
<main>{}</main><script>
const main = document.querySelector('main');
let held;
const drop = (row, y) => {{
  const box = row.getBoundingClientRect();
  row[y < box.top + box.height / 2 ? 'before' : 'after'](held);
}};
{}</script>"""
DRAGS = {
    "html5": ROWS.format(
        "".join(f"<p draggable=true>{name}</p>" for name in "ABC"),
        """main.ondragstart = (e) => e.dataTransfer.setData('text', e.target.textContent);
        main.ondragover = (e) => e.preventDefault();
        main.ondrop = (e) => {
          held = [...main.children].find((p) => p.textContent == e.dataTransfer.getData('text'));
          drop(e.target, e.clientY);
        }""",
    ),
    "pointer": ROWS.format(
        "".join(f"<p>{name}</p>" for name in "ABC"),
        """let moved;
        main.onpointerdown = (e) => (held = e.target);
        main.onpointermove = (e) => (moved = e.buttons);
        main.onpointerup = (e) => moved && drop(e.target, e.clientY)""",
    ),
}


@pytest.mark.parametrize("kind", DRAGS)
def test_drag_reorders_rows(page, kind):
    page.load_html(DRAGS[kind])
    page.perform_action("drag", "A", "before", "C")
    assert "".join(page.node_names) == "BAC"
    page.perform_action("drag", "B", "after", "C")
    assert "".join(page.node_names) == "ACB"


@pytest.mark.parametrize("control", ["File", "Choose"])
def test_upload_sets_input_file(page, control):
    page.load_html(
        """<input id=f type=file aria-label=File onchange="files[0].text().then(say)">
        <button onclick="f.click()">Choose</button>"""
    )
    page.perform_action("upload", control, "table.csv")
    assert page.find_node("File").value == "table.csv"
    assert page.logged_messages[0].startswith("name,amount apples,12")


def test_wait_runs_due_timers(page):
    page.load_html("<script>for (const s of [3, 8, 50]) setTimeout(say, s * 1000, s)</script>")
    assert page.logged_messages == []
    page.perform_action("wait", text="5")
    assert page.logged_messages == ["3"]
    page.perform_action("wait")
    assert page.logged_messages == ["3", "8"]


def test_back_and_forward_navigate_history(page):
    page.load_html("""<button onclick="history.pushState(0, '', '/pushed')">Push</button>""")
    first = page.snapshot.url
    page.perform_action("click", "Push")
    page.perform_action("back")
    assert page.snapshot.url == first
    with pytest.raises(ToolError, match="no page to go back to"):
        page.perform_action("back")
    page.perform_action("goto", text="http://localhost:8000/slow?say=Second")
    page.perform_action("back")
    assert page.node_names == ["Push"]
    page.perform_action("forward")
    assert page.node_names == ["Second"]
    with pytest.raises(ToolError, match="no page to go forward to"):
        page.perform_action("forward")


@pytest.mark.parametrize("fragment", ["", "#/route"])
def test_reload_requests_current_url(page, fragment):
    counter = "<body><script>document.write(localStorage.n = +(localStorage.n ?? 0) + 1)</script>"
    page.perform_action("goto", text=build_page_url(counter) + fragment)
    page.perform_action("reload")
    assert page.node_names == ["2"] and page.snapshot.url == build_page_url(counter) + fragment


@pytest.mark.parametrize(
    ("link", "download"),
    [
        ("href='/file?say=a,b'", Download("report.csv", "a,b")),
        ("download=n.txt onclick=\"href = self.URL.createObjectURL(new Blob(['hé']))\" href=#",
         Download("n.txt", "hé")),
        ("download=late.html href='/slow?say=late'", Download("late.html", "late")),
        ("download=n.bin href='data:,%00%01'", Download("n.bin", "(binary)")),
    ],
)  # fmt: skip
def test_download_appears_in_snapshot(page, link, download):
    page.load_html(f"<a {link}>Save</a>")
    page.perform_action("click", "Save")
    assert page.snapshot.downloads == [download] and page.node_names == ["Save"]


def build_iframe_html(style=""):
    inner = """<input aria-label=Note id=n><button
        onclick="setTimeout(() => parent.say(n.value), 100)">Go</button>"""
    return f'<iframe style="{style}" src="{html.escape(build_page_url(inner))}"></iframe>'


@pytest.mark.parametrize(
    "layout",
    [
        build_iframe_html("margin: 90px; border: 30px solid"),
        build_iframe_html("padding: 60px"),
        SPACER + build_iframe_html(),
    ],
    ids=["border", "padding", "below the fold"],
)
def test_actions_target_elements_in_frames(page, layout):
    page.load_html(layout)
    page.perform_action("click", "Go")
    page.perform_action("type", "Note", "inside")
    page.perform_action("click", "Go")
    assert page.logged_messages == ["", "inside"]


def test_actions_target_elements_in_shadow_roots(page):
    page.load_html(
        """<div><template shadowrootmode=open><label>Note <input></label>
        <button onclick="say(getRootNode().querySelector('input').value)"><slot></slot></button>
        </template>Slotted</div>"""
    )
    page.perform_action("type", "Note", "shaded")
    page.perform_action("click", "Slotted")
    assert page.logged_messages == ["shaded"]


def test_ref_is_stable_and_never_reused(page):
    source = "<button onclick='this.remove()'>Once</button><button>Stays</button>"
    page.load_html(source)
    once, stays = page.find_node("Once").ref, page.find_node("Stays").ref
    page.perform_action("click", once)
    assert page.find_node("Stays").ref == stays
    with pytest.raises(ToolError, match=f"e{once} is no longer on the page"):
        page.perform_action("click", once)
    page.load_html(source)
    with pytest.raises(ToolError, match="no longer on the page"):
        page.perform_action("click", stays)


@pytest.mark.parametrize(
    "under", ["<button>Go</button>", build_iframe_html()], ids=["page", "frame"]
)
def test_click_on_covered_element_raises(page, under):
    page.load_html(f"{under}<div style='position: fixed; inset: 0'>Cookies?</div>")
    with pytest.raises(ToolError, match=r'is covered by "Cookies\?"'):
        page.perform_action("click", "Go")


def test_invalid_action_error_names_cause(page):
    page.load_html(
        "<button disabled>Off</button><button>On</button><input readonly aria-label=Fixed>"
    )
    for arguments, message in [
        (("click",), "click needs `ref`"),
        (("click", "Off"), "is disabled"),
        (("type", "On", "x"), "is not a text field"),
        (("type", "Fixed", "x"), "is read-only"),
        (("select", "On", "x"), "is not a drop-down list"),
        (("press", 0, "Entr"), "unknown key 'Entr'; the nearest is 'Enter'"),
        (("press", 0, "Ctrl+a"), "the nearest is 'Control'"),
        (("scroll", 0, "far"), "up, down, left or right"),
        (("drag", "On"), "drag needs `to`"),
        (("upload", "On", "note.txt"), "the nearest is 'notes.txt'"),
        (("upload", "On", "notes.txt"), "opens no file chooser"),
        (("wait", 0, "61"), "up to 60 seconds"),
        (("wait", 0, "nan"), "up to 60 seconds"),
        (("goto", 0, "about"), "takes a path of the app"),
    ]:
        with pytest.raises(ToolError, match=message):
            page.perform_action(*arguments)


def test_navigation_clears_hover_state(page):
    tip = "<style>b {display: none} p:hover b {display: block}</style>"
    tip += "<p style='position: fixed; inset: 0'>Area<b>Tip</b>"
    page.load_html(f"<a href='{build_page_url(tip)}' style='display: block; margin: 200px'>Go</a>")
    page.perform_action("click", "Go")
    page.perform_action(
        "scroll"
    )  # This waits for a frame, at which Chromium looks under the mouse again.
    assert page.node_names == ["Area"]
    page.perform_action("hover", "Area")
    assert page.node_names == ["Area", "Tip"]
