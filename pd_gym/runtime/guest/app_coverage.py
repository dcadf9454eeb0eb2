"""Line coverage of /app, templates included. Each TCP connection reads and resets it."""

import json
import socket
import sys
import threading
from types import FrameType
from typing import Any

_covered_lines: set[tuple[str, int]] = set()


def _trace_python_line(frame: FrameType, event: str, _: object) -> Any:
    if event == "line":
        _covered_lines.add((frame.f_code.co_filename, frame.f_lineno))
    return _trace_python_line


def _trace_jinja_line(frame: FrameType, event: str, _: object) -> Any:
    template = frame.f_globals.get("__jinja_template__")
    if event == "line" and template is not None:
        _covered_lines.add(
            (frame.f_code.co_filename, template.get_corresponding_lineno(frame.f_lineno))
        )
    return _trace_jinja_line


def _trace_call(frame: FrameType, event: str, _: object) -> Any:
    code = frame.f_code
    if code.co_filename.startswith("/app/"):
        return _trace_python_line if code.co_filename.endswith(".py") else _trace_jinja_line
    if code.co_name == "render_annotated":  # Django calls this for each template node.
        node = frame.f_locals.get("self")
        origin, token = getattr(node, "origin", None), getattr(node, "token", None)
        if origin and token:
            _covered_lines.add((str(origin.name), token.lineno))
    return None


def _serve_coverage(listener: socket.socket) -> None:
    global _covered_lines
    while True:
        connection, _ = listener.accept()
        lines, _covered_lines = _covered_lines, set()
        with connection:
            connection.sendall(json.dumps({"lines": list(lines)}).encode())


def start_coverage(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    threading.Thread(target=_serve_coverage, args=(listener,), daemon=True).start()
    threading.settrace(_trace_call)
    sys.settrace(_trace_call)
