"""Serves the workspace's files, with inline scripts and frames blocked.

The app puts a title into the page as HTML, so a title could otherwise print the app's own code.
"""

from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

POLICY = "script-src 'self'; object-src 'none'; frame-src 'none'"


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Content-Security-Policy", POLICY)
        super().end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    Server(("127.0.0.1", 8000), Handler).serve_forever()
