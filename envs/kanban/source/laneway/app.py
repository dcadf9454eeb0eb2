"""The HTTP server: the JSON API under /api, assets under /static, the page elsewhere."""

import logging
import socketserver
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from . import db, resources, router
from .web import HttpError, Request, Response, json_response

logger = logging.getLogger(__name__)

STATIC_DIR = Path(__file__).resolve().parent.parent / "static"
MAX_BODY_BYTES = 4 * 1024 * 1024
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def static_file(name: str) -> Response:
    path = (STATIC_DIR / name).resolve()
    if not (path.is_relative_to(STATIC_DIR) and path.suffix in CONTENT_TYPES and path.is_file()):
        raise HttpError(404, "Not found.")
    return Response(path.read_bytes(), CONTENT_TYPES[path.suffix])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self) -> None:
        try:
            response = self.dispatch()
        except HttpError as error:
            response = json_response({"error": error.message}, error.status)
        except Exception:
            logger.exception("%s %s failed", self.command, self.path)
            response = json_response({"error": "Something went wrong."}, 500)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def dispatch(self) -> Response:
        url = urlsplit(self.path)
        body = self.read_body()
        if url.path.startswith("/api/"):
            return self.call_api(url.path, url.query, body)
        if self.command != "GET":
            raise HttpError(405, "Method not allowed.")
        if url.path.startswith("/static/"):
            return static_file(url.path.removeprefix("/static/"))
        if "." in url.path:
            raise HttpError(404, "Not found.")
        return static_file("index.html")

    def read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.close_connection = True
            raise HttpError(413, "The request is too large.")
        return self.rfile.read(int(length))

    def call_api(self, path: str, query: str, body: bytes) -> Response:
        route, params = router.resolve(self.command, path)
        with db.transaction(write=self.command != "GET") as database:
            request = Request(database, query, self.headers.get("Cookie", ""), body)
            request.user = resources.auth.session_user(request) or {}
            if not (route.public or request.user):
                raise HttpError(401, "Sign in to continue.")
            result = route.endpoint(request, **params)
        return result if isinstance(result, Response) else json_response(result)

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log quiet."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self) -> None:
        # HTTPServer.server_bind does a reverse DNS lookup, which can stall start-up.
        socketserver.TCPServer.server_bind(self)
        self.server_name = "localhost"
        self.server_port = self.server_address[1]
