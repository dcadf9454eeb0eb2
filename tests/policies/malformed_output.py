"""Malformed model output that the tests of every interface share."""

MALFORMED_ARGUMENTS = {
    "truncated": '{"path": "index.html',
    "nested 600": '{"path":' + "[" * 600 + "]" * 600 + "}",
    "nested 5000": '{"path":' + "[" * 5000 + "]" * 5000 + "}",
    "huge integer": '{"path": [' + "9" * 5000 + "]}",
    "nan": '{"start": NaN}',
    "infinity": '{"start": 1e999}',
    "lone surrogate": '{"path": "\\ud800"}',
    "lone surrogate in key": '{"\\ud800": 1}',
    "nul": '{"path": "a\\u0000b"}',
    "array": "[1]",
    "number": "7",
    "string": '"<|im_end|>"',
}
"""JSON text, or almost, that is invalid as the arguments of `view`."""
