"""The source languages that masks support. To add one, extend `GRAMMARS_BY_SUFFIX`."""

import dataclasses

import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_typescript

from pd_gym.languages.grammar import Grammar, parse_node_types

PYTHON_GRAMMAR = Grammar(
    family="python",
    language=tree_sitter_python.language,
    function_types=parse_node_types("function_definition"),
    wrapper_types=parse_node_types("decorated_definition"),
    block_types=parse_node_types("module block"),
    branch_types=parse_node_types("elif_clause else_clause case_clause"),
    list_types=parse_node_types("list dictionary set"),
    identifier_types=parse_node_types("identifier"),
    import_types=parse_node_types("import_statement import_from_statement"),
    string_types=parse_node_types("string"),
    call_types=parse_node_types("call"),
    empty_body="pass",
    requires_nonempty_block=True,
)
JAVASCRIPT_GRAMMAR = Grammar(
    family="javascript",
    language=tree_sitter_javascript.language,
    function_types=parse_node_types(
        "function_declaration generator_function_declaration function_expression "
        "arrow_function method_definition"
    ),
    wrapper_types=parse_node_types(
        "export_statement variable_declarator lexical_declaration variable_declaration"
    ),
    block_types=parse_node_types("program statement_block class_body switch_case switch_default"),
    branch_types=parse_node_types("else_clause switch_case"),
    list_types=parse_node_types("array object named_imports export_clause"),
    identifier_types=parse_node_types(
        "identifier property_identifier shorthand_property_identifier type_identifier"
    ),
    import_types=parse_node_types("import_statement"),
    string_types=parse_node_types("string template_string jsx_text"),
    call_types=parse_node_types("call_expression"),
    empty_body="{}",
    requires_nonempty_block=False,
)

GRAMMARS_BY_SUFFIX = {
    ".py": PYTHON_GRAMMAR,
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), JAVASCRIPT_GRAMMAR),
    ".ts": dataclasses.replace(
        JAVASCRIPT_GRAMMAR, language=tree_sitter_typescript.language_typescript
    ),
    ".tsx": dataclasses.replace(JAVASCRIPT_GRAMMAR, language=tree_sitter_typescript.language_tsx),
}
MARKUP_SUFFIXES = (".html", ".htm", ".jinja", ".jinja2", ".j2")
"""Suffixes of pages and templates (see `markup.py`). Inline scripts are parsed as JavaScript."""
