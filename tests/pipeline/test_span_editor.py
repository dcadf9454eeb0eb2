import ast
import itertools

from pd_gym.languages import PYTHON_GRAMMAR
from pd_gym.languages.code import CodeFile
from pd_gym.pipeline.craft.span_editor import SpanEditor

SOURCE = b"if True:\n    from m import a, b, \\\n        c, \\\n        d\nx = 1\n"


def test_any_names_are_removable_from_continued_import_in_block():
    code = CodeFile("a.py", SOURCE, PYTHON_GRAMMAR)
    for count in range(1, 5):
        for removed_names in itertools.combinations("abcd", count):
            span_editor = SpanEditor({"a.py": SOURCE})
            for name in removed_names:
                span_editor.remove_node(code, code.imports_by_name[name])
            nodes = ast.walk(ast.parse(span_editor.get_edited_content("a.py")))
            assert {node.name for node in nodes if isinstance(node, ast.alias)} == set(
                "abcd"
            ) - set(removed_names)
