"""Jinja templates that are written with `# if` and `${...}`."""

from pd_gym.languages.markup import MarkupFile, get_tag_name

from .test_planner import get_masked_sources

PAGE = b"""\
## A remark with an unpaired ' and a <b>
# set wide = (columns > 2 and
              rows < 9)
<p${{'class': {'wide': wide}}|htmlattr}>${_("a <i> and a }")}</p>
# for row in rows:
#   if row.total():
<a href="#top">${row.name}</a>
#   else:
{% if row %}none{% endif %}
#   endif
# endfor
"""


def test_line_statements_are_separated_from_markup():
    page = MarkupFile("page.html", PAGE)
    assert [get_tag_name(element) for element in page.elements] == ["p", "a"]
    assert [block.keyword for block in page.blocks] == ["if", "if", "for"]
    assert (
        page.find_references("rows")
        and page.find_references("total")
        and not page.find_references("remark")
    )
    assert page.is_range_balanced(PAGE.index(b"#   if"), PAGE.index(b"# endfor"))
    assert not page.is_range_balanced(PAGE.index(b"<a "), PAGE.index(b"{% if"))


def test_page_without_line_statements_keeps_inline_script():
    script = b"const label = `${count} left`;\nclass Counter {\n  #count = 0;\n}"
    page = MarkupFile("page.html", b"<script>%s</script>" % script)
    assert not page.template_tags and script in page.inline_scripts


def test_block_exclusive_to_trace_is_removed():
    files = {
        "templates/page.html": """
            = <h1>${title}</h1>
            = # if history:
              <ol>
            + #   for change in history:
            +   <li>${change}</li>
              #   endfor
              </ol>
              # endif
            = <p>${text}</p>
            """
    }
    assert get_masked_sources(files)["templates/page.html"] == "<h1>${title}</h1>\n<p>${text}</p>\n"
