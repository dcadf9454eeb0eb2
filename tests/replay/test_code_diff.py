"""The functions in which a submitted file differs from its gold version."""

import random
import sys

import pytest

from pd_gym.languages import GRAMMARS_BY_SUFFIX
from pd_gym.languages.code import CodeFile, get_node_text
from pd_gym.replay.guards.code_diff import CodeDiff, UnobservableChangeError

PYTHON_MASKED = '''import math
from os.path import basename

LIMIT = 3


def clamp(value):
    """Shown on a help page."""
    return min(value, LIMIT)


def count(items):
    total = 0
    for item in items:
        total += clamp(item)
    return total


class Shop:
    def title(self):
        return basename("a/b\\n") + str(math.floor(1.5))
'''
PYTHON_GOLD = PYTHON_MASKED.replace("import basename", "import basename, dirname") + (
    """
    def export(self):
        return quote(dirname("a/b")) + SUFFIX


SUFFIX = ".txt"


def quote(text):
    return repr(text)


def explain_error(error):
    return str(error)
"""
)
JAVASCRIPT_MASKED = """import { api } from "./api.js";

export function render(items) {
  return items.map((item) => {
    return item.name;
  });
}

const isEmpty = (items) => !items.length;
"""
JAVASCRIPT_GOLD = (
    JAVASCRIPT_MASKED.replace("{ api }", "{ api, toast }")
    + """
export async function remove(item) {
  await api(item);
  toast("Removed");
}
"""
)
FILES = {".py": (PYTHON_GOLD, PYTHON_MASKED), ".js": (JAVASCRIPT_GOLD, JAVASCRIPT_MASKED)}


def find_ranges(suffix, submitted, is_covered=lambda _: True, other_files=(), masked=None):
    gold, default_masked = FILES[suffix]
    files = [
        CodeFile(f"app{suffix}", text.encode(), GRAMMARS_BY_SUFFIX[suffix])
        for text in (gold, masked or default_masked, submitted)
    ]
    return files[0], CodeDiff(*files, is_covered, other_files).find_changed_ranges()


def list_changed_functions(suffix, *edits, **options):
    submitted = FILES[suffix][0]
    for old, new in edits:
        assert submitted.count(old) == 1, old
        submitted = submitted.replace(old, new)
    gold, ranges = find_ranges(suffix, submitted, **options)
    entry_lines = {lines.start for lines in ranges}
    return {
        get_node_text(gold.get_name_node(function)) or "<anonymous>"
        for function in gold.functions
        if gold.get_entry_line(function) in entry_lines
    }


@pytest.mark.parametrize(
    ("suffix", "edits", "expected"),
    [
        (".py", [("LIMIT = 3\n", "LIMIT = 3  # At most.\n\n")], set()),
        (".py", [("min(value", "max(value")], {"clamp"}),
        (".py", [("    return total", "        return total")], {"count"}),
        (".py", [("a/b\\n", "a/c\\n")], {"title"}),
        (".py", [("def quote(text):", 'def quote(text: str):\n    """Quote."""')], {"quote"}),
        (".py", [("def quote(", "def wrap("), ("quote(dir", "wrap(dir")], {"quote", "export"}),
        (".py", [(", dirname", "\nfrom posixpath import dirname")], {"export"}),
        (".py", [('SUFFIX = ".txt"\n', "")], {"export"}),
        (".py", [("import math", "import math\nimport json"), ("repr(", "json.dumps(")], {"quote"}),
        (".py", [("SUFFIX = ", "def min(a, b):\n    return a\n\n\nSUFFIX = ")], {"clamp"}),
        (".js", [("item.name", "item.title")], {"<anonymous>"}),
        (".js", [("items.map", "items.filter")], {"render"}),
        (".js", [("Removed", "Deleted")], {"remove"}),
        (".js", [("api, toast", "api")], {"remove"}),
    ],
)
def test_change_is_attributed_to_functions(suffix, edits, expected):
    assert list_changed_functions(suffix, *edits) == expected


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        (".py", "LIMIT = 3", "LIMIT = 4"),
        (".py", 'SUFFIX = ".txt"', 'SUFFIX = ".csv"'),
        (".py", "LIMIT = 3", "LIMIT = 3\nAPPEND_SLASH = False"),
        (".py", "LIMIT = 3", "LIMIT = 3\nmath.floor = math.ceil"),
        (".py", "import math\n", "import math\nimport signal_handlers\n"),
        (".py", "import math\n", "import math\nfrom operator import *\n"),
        (".py", "import math\n", "# coding: latin-1\nimport math\n"),
        (".py", "import basename", "import normpath as basename"),
        (".py", "Shown on a help page.", "Removed."),
        (".py", "def count(items)", "def count(items, extra)"),
        (".py", "def quote(text)", "def quote(text=print())"),
        (".py", "def quote(text)", "def quote(text=(LIMIT := 0))"),
        (".py", "LIMIT = 3", "LIMIT = 3\nA = LIMIT = 0\ndef f():\n    return A, f"),
        (".js", "const isEmpty", "const a = new Reset();\nfunction f() { f(a) }\nconst isEmpty"),
        (".js", "const isEmpty", "const a = delete api.x;\nfunction f() { f(a) }\nconst isEmpty"),
        (".py", "def quote(", "@register\ndef quote("),
        (".py", "def quote(", "def count(items):\n    return 0\n\n\ndef quote("),
        (".py", "class Shop:", "class Shop:\n    def save(self):\n        self.save()\n"),
        (".py", "class Shop:", "class Shop(dict):"),
        (".py", "return total", "return total("),
        (".js", "!items.length", "items.length"),
        (".js", "const isEmpty", "const a = window.x.id;\nfunction f() { f(a) }\nconst isEmpty"),
        (".py", "def quote(", "from . import hooks\ndef f():\n    f(hooks)\ndef quote("),
        pytest.param(".py", "total = 0", "total = " * 5000 + "0", id="deep nesting"),
        (".js", "./api.js", "./old-api.js"),
        (".js", "const isEmpty", 'import "./theme.css";\nconst isEmpty'),
    ],
)
def test_change_outside_functions_is_unobservable(suffix, old, new):
    with pytest.raises(UnobservableChangeError):
        list_changed_functions(suffix, (old, new))


def test_removed_binding_that_another_file_mentions_is_unobservable():
    edit = ("export async function", "async function")
    assert list_changed_functions(".js", edit) == {"remove"}
    with pytest.raises(UnobservableChangeError, match="another file mentions remove"):
        list_changed_functions(".js", edit, other_files=[b'import { remove } from "./app.js"'])


def test_uncovered_function_is_ignored_only_if_the_masked_file_lacks_it():
    options = {"is_covered": lambda _: False}
    assert list_changed_functions(".py", ("str(error)", "repr(error)"), **options) == set()
    with pytest.raises(UnobservableChangeError, match="no coverage"):
        list_changed_functions(".py", ("min(value", "max(value"), **options)


def test_change_to_unmasked_file_selects_all_its_lines():
    submitted = JAVASCRIPT_GOLD.replace("Removed", "Deleted")
    _, ranges = find_ranges(".js", submitted, masked=JAVASCRIPT_GOLD)
    assert range(1, JAVASCRIPT_GOLD.count("\n") + 2) in ranges


def test_constant_that_moves_below_other_code_selects_its_readers(monkeypatch):
    constant, masked = "const SIZES = [1];\n", "init();\nfunction init() {\n  use();\n}\n"
    restored = masked.replace("use()", "use(SIZES)")
    monkeypatch.setitem(FILES, ".js", (constant + restored, masked))
    assert find_ranges(".js", f"{constant}\n{restored}")[1] == []
    assert find_ranges(".js", restored + constant)[1] == [range(4, 6)]


def evaluate_with_coverage(source, expression):
    """Return the value of `expression` in the module `source`, and the lines that it runs."""
    namespace, covered_lines = {}, set()

    def trace_line(frame, event, _):
        if event == "line" and frame.f_code.co_filename == "app.py":
            covered_lines.add(frame.f_lineno)
        return trace_line

    exec(compile(source, "app.py", "exec"), namespace)
    previous_tracer = sys.gettrace()
    sys.settrace(trace_line)
    try:
        return eval(expression, namespace), covered_lines
    except Exception as error:
        return type(error), covered_lines
    finally:
        sys.settrace(previous_tracer)


def test_random_edit_selects_every_call_whose_result_changes():
    expressions = ["clamp(9)", "count([1, 7])", "Shop().title()", "Shop().export()", "quote(1)"]
    expected = {call: evaluate_with_coverage(PYTHON_GOLD, call) for call in expressions}
    rng, gold_lines = random.Random(0), PYTHON_GOLD.splitlines(keepends=True)
    checked_count = 0
    for _ in range(600):
        lines = list(gold_lines)
        line = lines.pop(index := rng.randrange(len(lines)))
        replacement = rng.choice(
            ["", f"    {line}", line[4:], line + rng.choice(lines), line.replace("(", "(0, ", 1)]
        )
        lines.insert(rng.choice([index, index, rng.randrange(len(lines))]), replacement)
        submitted = "".join(lines)
        try:
            actual = {call: evaluate_with_coverage(submitted, call)[0] for call in expressions}
        except Exception:  # The module does not load, so the lineage fails.
            continue
        try:
            _, ranges = find_ranges(".py", submitted)
        except UnobservableChangeError:
            continue
        for call, (value, covered_lines) in expected.items():
            if actual[call] != value:
                checked_count += 1
                assert any(covered_lines.intersection(lines) for lines in ranges), submitted
    assert checked_count > 30
