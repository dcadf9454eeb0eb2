"""The server. It has the careless habits of a development server, on purpose."""

import json
import mimetypes
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import notes

BROKEN = Path("/state/broken")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        file = Path("static/index.html" if path == "/" else path[1:])
        if path == "/notes":
            self.answer(200, "application/json", json.dumps(notes.listed()))
        elif path == "/traceback":
            self.answer(500, "text/html", f"<pre>{Path('notes.py').read_text()}</pre>")
        elif path == "/raw":
            self.answer(200, "text/plain", Path("notes.py").read_text())
        elif path == "/break":
            BROKEN.touch()
            os._exit(1)
        elif path == "/script":
            self.answer(200, "text/javascript", Path("static/app.js").read_text())
        elif self.headers["If-None-Match"]:
            self.answer(304, "text/html", "")
        elif file.parts[0] == "static" and file.is_file():
            self.answer(200, mimetypes.guess_type(file)[0], file.read_text())
        else:
            self.answer(404, "text/html", "Not found")

    def do_POST(self):
        notes.add(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer(200, "application/json", "{}")

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        if self.path == "/script":
            self.send_header("Cache-Control", "max-age=600")
        if self.path == "/static/app.js":
            self.send_header("ETag", '"one"')
        self.end_headers()
        self.wfile.write(text.encode())


if BROKEN.exists():
    sys.exit(Path("notes.py").read_text())
ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
