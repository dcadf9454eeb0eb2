"""Serves the project with one user logged in. Trac's own login is HTTP Basic, which has no page."""

import functools
import gc
import sqlite3
from socketserver import ThreadingMixIn

import components
from compiled_templates import CompiledTemplates

USER = "robin"
KEEP = ("Cache-Control", "max-age=31536000")
"""For pictures and other fixed files, which every page would ask for again."""


def hide_source() -> None:
    """An administrator's error page quotes code, and a report's SQL could write a template."""
    from trac.web import main

    main.get_last_traceback = lambda: ""
    main.get_frame_info = lambda _: []

    class Connection(sqlite3.Connection):
        def __init__(self, *args, **options) -> None:
            super().__init__(*args, **options)
            self.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)

    sqlite3.connect = functools.partial(sqlite3.connect, factory=Connection)


def main() -> None:
    gc.disable()
    components.load()
    hide_source()

    from trac.env import open_environment
    from trac.web import chrome
    from trac.web.main import dispatch_request
    from trac.web.wsgi import WSGIRequestHandler, WSGIServer

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True
        request_queue_size = 64

    class Handler(WSGIRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    def application(environ, start_response):
        environ.update({"trac.env_path": components.ENVIRONMENT, "REMOTE_USER": USER})
        if not environ["PATH_INFO"].startswith("/chrome/common/"):
            return dispatch_request(environ, start_response)
        return dispatch_request(environ, lambda s, head, *_: start_response(s, [*head, KEEP]))

    chrome.jinja2env = functools.partial(
        chrome.jinja2env, bytecode_cache=CompiledTemplates(), optimized=False
    )
    open_environment(components.ENVIRONMENT, use_cache=True)
    gc.enable()
    gc.freeze()
    gc.collect = lambda: 0  # Trac asks for a full collection after every request.
    Server(("127.0.0.1", 8000), application, request_handler=Handler).serve_forever()


if __name__ == "__main__":
    main()
