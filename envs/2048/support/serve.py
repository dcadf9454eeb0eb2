"""Serves the workspace's files, and beside them the page that sets up a position."""

from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
EXTRAS = {"/position": HERE / "position.html", "/position.js": HERE / "position.js"}


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        return str(EXTRAS.get(path) or super().translate_path(path))

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    Server(("127.0.0.1", 8000), Handler).serve_forever()
