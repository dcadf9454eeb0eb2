import base64
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
LAG = 0.15


class Handler(BaseHTTPRequestHandler):
    def head(self, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Type": "text/html; charset=utf-8", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def hold(self, content):
        """Send this late, and never end the reply."""
        time.sleep(LAG)
        self.wfile.write(content)
        threading.Event().wait()

    def do_POST(self):
        fields = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        time.sleep(LAG)
        if self.path == "/moved":
            self.head(303, Location="/hop?" + urlencode({"say": f"Saved {fields['note']}"}))
        else:
            self.head()
            self.wfile.write(f"Posted {fields['note']}".encode())

    def do_GET(self):
        url = urlsplit(self.path)
        say = dict(parse_qsl(url.query)).get("say", "")
        if url.path == "/hop":
            time.sleep(LAG)
            self.head(302, Location=f"/slow?{url.query}")
        elif url.path == "/loop":
            self.head(302, Location="/loop")
        elif url.path == "/endless":
            self.head(Cache_Control="no-store")
            self.hold(b"x" * 2000)
        elif url.path == "/events":
            self.head(Content_Type="text/event-stream")
            self.hold(f"data: {say}\n\n".encode())
        elif url.path == "/socket":
            key = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
            self.protocol_version = "HTTP/1.1"
            accept = base64.b64encode(key.digest()).decode()
            self.head(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
            self.hold(bytes([0x81, len(say)]) + say.encode())
        elif url.path == "/picture":
            time.sleep(5 * LAG)
            self.head(Content_Type="image/svg+xml")
            self.wfile.write(say.encode())
        elif url.path == "/poll" and not say:
            self.hold(b"")
        else:
            time.sleep(LAG if url.path in ("/slow", "/poll") else 0)
            saved = {"Content_Disposition": "attachment; filename=report.csv"}
            self.head(404 if url.path == "/gone" else 200, **saved if url.path == "/file" else {})
            self.wfile.write(say.encode())


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
