"""Serves the files in public/."""

import functools
import os
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    request_queue_size = 64


handler = functools.partial(SimpleHTTPRequestHandler, directory="public")
Server(("127.0.0.1", int(os.environ["PORT"])), handler).serve_forever()
