import json
import random
import secrets
import sqlite3
import time
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

PAGE = """<link rel="icon" href="data:,"><body><script>
document.body.innerText = JSON.stringify({
  ...%s,
  "time page": new Date().toISOString(),
  "rng page random": Math.random(),
  "rng page bytes": crypto.getRandomValues(new Uint32Array(2)).join(),
  "rng page uuid": crypto.randomUUID(),
});
</script>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        db = sqlite3.connect(":memory:")
        db.execute("create table log (at default CURRENT_TIMESTAMP)")
        db.execute("insert into log default values")
        stamp, now = db.execute("select at, datetime('now') from log").fetchone()
        values = {
            **json.load(urlopen("http://127.0.0.1:8001")),
            "time datetime": datetime.now().isoformat(),
            "time strftime": time.strftime("%Y-%m-%d %H:%M:%S"),
            "time sqlite default": stamp,
            "time sqlite now": now,
            "rng python random": random.random(),
            "rng python bytes": secrets.token_hex(8),
            "rng python uuid": str(uuid.uuid4()),
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write((PAGE % json.dumps(values)).encode())


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
