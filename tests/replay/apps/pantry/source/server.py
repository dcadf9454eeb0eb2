import json
import secrets
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STORE = Path("/state/items.json")


def load():
    return json.loads(STORE.read_text()) if STORE.exists() else []


def change(items, verb, name, at):
    if verb == "add":
        note = f"{secrets.token_hex(4)}, {time.strftime('%H:%M')}"
        items.append({"name": name, "note": note, "bought": False})
    if verb == "tick":
        items[at]["bought"] = not items[at]["bought"]
    if verb == "raise":
        items.insert(0, items.pop(at))
    if verb == "remove":
        items.pop(at)


class Handler(SimpleHTTPRequestHandler):
    def reply(self, text, headers=()):
        self.send_response(200)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        if self.path == "/api/items":
            self.reply(json.dumps(load()))
        elif self.path == "/export":
            names = "\n".join(item["name"] for item in load())
            self.reply(names, [("Content-Disposition", "attachment; filename=list.txt")])
        else:
            super().do_GET()

    def do_POST(self):
        items = load()
        change(items, *json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        STORE.write_text(json.dumps(items))
        self.reply(json.dumps(items))


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
