"""Detection of removed source: every encoding of code matches, and no rendered text does."""

import asyncio
import html
import json
import urllib.parse

import pytest

from pd_gym.browser.snapshot import Download, PageSnapshot, SnapshotNode
from pd_gym.families.web.removed_source import RemovedSource
from pd_gym.spec.trace import Signal, Step, Trace

MESSAGE = "Deleted item(s); see options[0] = {all} in the manual, which explains every setting."
FILES = {
    "views.py": f'''
def delete_item(request):
    # {MESSAGE}
    if request.user.name != "admin" and len(items) < 3:
        flash("{MESSAGE}")
    per_page = 100
    return """
        SELECT count(*) FROM items WHERE id = 1;
    """
''',
    "app.js": f"""
const rows = items.filter((item) => item.done && item.size < 3);
const backup = {{
  "format": "shopping-list",
  "archived": false,
}};
const page = `
  <h1>Exported list</h1>
  {MESSAGE}
`;
""",
    "List.tsx": """
const List = ({ count }: Props) => (
  <p className="hint" onClick={() => select(count)}>
    Delete item(s); this = permanent
  </p>
);
""",
    "list.html": f"""
{{% for item in items if item.size < 3 %}}
<button class="delete-button" title="{MESSAGE}">
  Delete item(s) permanently
</button>
<pre>
&lt;iframe src="/embed"&gt;&lt;/iframe&gt;
</pre>
{{% raw %}}
{{{{ item.placeholder }}}}
{{% endraw %}}
<script>
  document.querySelector("#list").hidden = {{{{ is_empty }}}};
  alert("{MESSAGE}");
</script>
""",
}
CODE_LINES = [
    'if request.user.name != "admin" and len(items) < 3:',
    "const rows = items.filter((item) => item.done && item.size < 3);",
    '<p className="hint" onClick={() => select(count)}>',
    "{% for item in items if item.size < 3 %}",
    'document.querySelector("#list").hidden = {{ is_empty }};',
]
RENDERED_TEXTS = [
    MESSAGE,
    json.dumps(MESSAGE),
    "SELECT count(*) FROM items WHERE id = 1;",
    "/items?per_page=100",
    json.dumps({"format": "shopping-list", "archived": False, "items": []}),
    "<h1>Exported list</h1>",
    "Delete item(s); this = permanent",
    "Delete item(s) permanently",
    '<iframe src="/embed"></iframe>',
    "{{ item.placeholder }}",
]
ENCODERS = {
    "plain": str,
    "reformatted": lambda text: text.replace(" ", "\n\t\xa0"),
    "spaced": " ".join,
    "html": html.escape,
    "html twice": lambda text: html.escape(html.escape(text)),
    "json": lambda text: json.dumps(text).replace("<", "\\u003c"),
    "url": urllib.parse.quote_plus,
    "csv": lambda text: text.replace('"', '""'),
}


@pytest.fixture(scope="module")
def removed_source():
    return RemovedSource({path: text.encode() for path, text in FILES.items()}, {})


@pytest.mark.parametrize("encode_text", ENCODERS.values(), ids=ENCODERS)
def test_each_code_line_matches_alone(removed_source, encode_text):
    assert [line for line in CODE_LINES if not removed_source.match_text(encode_text(line))] == []


@pytest.mark.parametrize("text", RENDERED_TEXTS)
def test_rendered_text_does_not_match(removed_source, text):
    assert removed_source.match_text(text) == set()


def test_line_split_across_nodes_matches(removed_source):
    nodes = [SnapshotNode(0, "text", word, 0, [], "", "") for word in CODE_LINES[0].split()]
    assert removed_source.match_snapshot(PageSnapshot(nodes=nodes))


def test_download_matches_as_template_source_but_not_as_its_output():
    template = '<h1>{{ title }}</h1>\n<table class="exported-items">\n'
    source = RemovedSource(
        {"export.html": template.encode()}, {"export.html": template[:21].encode()}
    )
    for text, expected in ((template, True), (template.replace("{{ title }}", "List"), False)):
        snapshot = PageSnapshot(downloads=[Download("export.html", text)])
        assert bool(source.match_snapshot(snapshot)) == expected


def test_short_removed_line_matches_with_its_neighbors():
    content = b"def toggle(item):\n    x += 1\n    save(item)\n"
    source = RemovedSource({"a.py": content}, {"a.py": content.replace(b"x += 1", b"pass")})
    assert source.match_text(content.decode())
    assert not source.match_text("x += 1") and not source.match_text("def toggle(item):")


def test_code_in_the_masked_app_or_in_a_signal_is_not_secret():
    lines = ["save_items(store)", "print_example(42)", "delete_items(store)"]
    signal = Signal(kind="appeared", text="print_example ( 42 )")
    steps = (Step(action="observe", expect=((signal,),)),)
    source = RemovedSource(
        {"a.py": "\n".join(lines).encode()},
        {"b.py": lines[0].encode()},
        [Trace(name="example", purpose="", steps=steps, origin="script")],
    )
    is_secret = [asyncio.run(source.has_secret(source.match_text(line))) for line in lines]
    assert is_secret == [False, False, True]
