"""Tests of the mask planner. The first character of a sample line marks which trace covers it.

`+` is the target trace, `=` its ancestors, and `~` another trace.
"""

import textwrap

from pd_gym.masking.spans import apply_cuts
from pd_gym.pipeline.craft.mask_builder import MaskSpec
from pd_gym.pipeline.craft.plan import plan_mask
from pd_gym.pipeline.craft.project import ParsedProject

from .support import build_installed_app
from .syntax import has_valid_syntax


def plan_cuts(files, control="", marker="+", **spec_options):
    rows = {path: textwrap.dedent(text).strip("\n").split("\n") for path, text in files.items()}
    installed_app = build_installed_app(
        {path: "".join(f"{row[2:]}\n" for row in file_rows) for path, file_rows in rows.items()}
    )

    def select_lines(*markers):
        return {
            (path, line_number)
            for path in rows
            for line_number, row in enumerate(rows[path], 1)
            if row[:1] in markers
        }

    mask_spec = MaskSpec(
        target_lines=select_lines(marker),
        ancestor_lines=select_lines("="),
        lineage_lines=select_lines("=", marker),
        other_trace_lines=select_lines("+", "~") - select_lines(marker),
        target_controls={frozenset([control])} if control else set(),
        ancestor_controls=set(),
        shared_controls=set(),
        **spec_options,
    )
    return installed_app.source, plan_mask(
        ParsedProject(installed_app), mask_spec
    ).span_editor.build_cuts()


def apply_and_validate_cuts(source, cuts):
    masked = apply_cuts(source, cuts)
    assert [path for path, content in masked.items() if not has_valid_syntax(path, content)] == []
    return {path: content.decode() for path, content in masked.items()}


def get_masked_sources(files, control="", **spec_options):
    return apply_and_validate_cuts(*plan_cuts(files, control, **spec_options))


def dedent_sample(sample):
    return textwrap.dedent(sample).lstrip("\n")


FLASK = {
    "app.py": """
        = import csv
        = from flask import Flask, Response, jsonify

        = app = Flask(__name__)
        = COLUMNS = ["name", "price"]


        = @app.get("/")
        = def index():
        =     return jsonify([])


        = def write_rows(out):
        +     csv.writer(out).writerow(COLUMNS)


          # Spreadsheets want a header.
        = @app.get("/export")
        = def export():
        +     out = Response()
        +     write_rows(out)
        +     return out
        """
}


def test_python_route_is_removed_with_helper_constant_comment_and_imports():
    assert get_masked_sources(FLASK)["app.py"] == dedent_sample("""
        from flask import Flask, jsonify

        app = Flask(__name__)


        @app.get("/")
        def index():
            return jsonify([])
        """)


def test_body_is_cleared_if_remove_definitions_is_off():
    code = get_masked_sources(FLASK, remove_definitions=False)["app.py"]
    assert "def export():\n    pass\n" in code and "Response" not in code


def test_branch_is_removed_from_function_shared_with_ancestor():
    sample = """
        = def listing(items, query):
        =     if query:
        +         items = [item for item in items if query in item]
        +         items.sort()
        =     return items
        """
    assert (
        get_masked_sources({"a.py": sample})["a.py"]
        == "def listing(items, query):\n    return items\n"
    )


def test_mask_union_stubs_empty_block_and_removes_empty_import():
    sample = """
        = from math import ceil, floor


        = class Rounding:
        =     def up(self, x):
        +         return ceil(x)

        =     def down(self, x):
        ~         return floor(x)
        """
    (source, first_cuts), (_, second_cuts) = (
        plan_cuts({"a.py": sample}, marker=marker) for marker in "+~"
    )
    assert apply_and_validate_cuts(source, first_cuts)["a.py"].startswith(
        "from math import floor\n"
    )
    assert (
        apply_and_validate_cuts(source, first_cuts + second_cuts)["a.py"].strip()
        == "class Rounding:\n    pass"
    )


def test_javascript_module_is_removed_with_import_and_listener():
    files = {
        "main.js": """
            = import { draw } from "./draw.js";
            = import { sortRows } from "./sort.js";

            = draw();
              // Sort by the column that was clicked.
            = table.addEventListener("click", sortRows);
            """,
        "sort.js": """
            = import { draw } from "./draw.js";

              /** Largest first. */
            = export function sortRows(event) {
            +   rows.sort((a, b) => b - a);
            +   draw();
              }
            """,
    }
    assert get_masked_sources(files) == {
        "main.js": 'import { draw } from "./draw.js";\n\ndraw();\n'
    }


CARD = {
    "Card.tsx": """
        = import { post, read } from "./api";

        = export function Card({ id }: { id: number }) {
        =   const title = read(id);

            // Pins are shared.
            async function pin(): Promise<void> {
        +     await post(`/pins/${id}`);
            }

        =   return (
        =     <article>
        =       <h2>{title}</h2>
        =       <button onClick={pin}>Pin</button>
        =     </article>
            );
          }
        """
}


def test_logic_scope_keeps_tsx_control_without_handler():
    code = get_masked_sources(CARD, "pin")["Card.tsx"]
    assert code.startswith('import { read } from "./api";\n')
    assert "<button>Pin</button>" in code and "pin" not in code and "shared" not in code


def test_logic_and_ui_scope_removes_tsx_control():
    code = get_masked_sources(CARD, "pin", remove_ui=True)["Card.tsx"]
    assert "    <article>\n      <h2>{title}</h2>\n    </article>\n" in code
    assert "pin" not in code.lower()


PAGE = {
    "index.html": """
          <h1>Notes</h1>
          <form id="find">
            <input name="q">
            <button>Search</button>
          </form>
          <script>
        =   document.title = "Notes";

            // Matches any part of a note.
            function search(event) {
        +     event.preventDefault();
        +     show(event.target.q.value);
            }

        =   document.forms.find.addEventListener("submit", search);
          </script>
        """
}


def test_inline_script_function_and_form_are_removed():
    script = '<script>\n  document.title = "Notes";\n</script>\n'
    assert get_masked_sources(PAGE, "search")["index.html"].endswith(
        f"</button>\n</form>\n{script}"
    )
    assert (
        get_masked_sources(PAGE, "search", remove_ui=True)["index.html"]
        == f"<h1>Notes</h1>\n{script}"
    )


def test_jinja_block_is_removed_and_linked_view_stays_defined():
    files = {
        "app.py": """
            = @app.post("/archive")
            = def archive():
            +     store.archive()
            +     return redirect("/")
            """,
        "list.html": """
            = <h1>{{ title }}</h1>
            = <a href="{{ url_for('archive') }}">Archive</a>
            = {% if archived %}
            +   <p>{{ archived | length }} put away</p>
              {% endif %}
            """,
    }
    logic = get_masked_sources(files, "archive")
    assert logic["app.py"] == '@app.post("/archive")\ndef archive():\n    pass\n'
    assert logic["list.html"].endswith("Archive</a>\n")
    assert get_masked_sources(files, "archive", remove_ui=True) == {
        "list.html": "<h1>{{ title }}</h1>\n"
    }


def test_django_view_is_removed_with_route_link_and_template():
    files = {
        "shop/urls.py": """
            = from django.urls import path

            = from shop import views

            = urlpatterns = [
            =     path("", views.home, name="home"),
            =     path("stats/", views.stats, name="numbers"),
              ]
            """,
        "shop/views.py": """
            = from django.db.models import Sum
            = from django.shortcuts import render


            = def home(request):
            =     return render(request, "home.html")


            = def stats(request):
            +     return render(request, "stats.html", {"total": Sum("price")})
            """,
        "templates/home.html": """
            = <ul>
            =   <li><a href="{% url 'home' %}">Home</a></li>
            =   <li><a href="{% url 'numbers' %}">Statistics</a></li>
            = </ul>
            """,
        "templates/stats.html": """
            + <p>{{ total|floatformat:2 }}</p>
            """,
    }
    masked = get_masked_sources(files, "statistics", remove_ui=True)
    assert "templates/stats.html" not in masked
    remaining_text = "".join(masked.values())
    assert [
        word for word in ("stats", "Statistics", "numbers", "Sum") if word in remaining_text
    ] == []
    assert (
        'path("", views.home, name="home"),\n]' in remaining_text
        and "Home</a></li>\n</ul>" in remaining_text
    )
    assert 'name="numbers"' in get_masked_sources(files, "statistics")["shop/urls.py"]


def test_removed_function_is_removed_from_export_list():
    files = {
        "tools.py": """
            = __all__ = ["guess", "keep"]


            = def guess(data):
            +     return data[:2]


            = def keep(data):
            =     return data
            """
    }
    assert (
        get_masked_sources(files)["tools.py"]
        == '__all__ = ["keep"]\n\n\ndef keep(data):\n    return data\n'
    )
