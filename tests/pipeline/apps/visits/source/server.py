import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/":
            return self.send_error(404)
        with socket.create_connection(("127.0.0.1", 6379)) as redis:
            redis.sendall(b"INCR visits\r\n")
            count = int(redis.makefile().readline()[1:])
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<h1>Visit {count}</h1><a href="/">Again</a>'.encode())


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
