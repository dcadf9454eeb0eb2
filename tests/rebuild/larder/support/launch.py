import runpy
from pathlib import Path
from urllib.request import urlopen

assert urlopen("http://127.0.0.1:9000/made/greeting").read() == b"it's built\n"
assert urlopen("http://127.0.0.1:9001/items.json").read() == b"[]\n"
assert Path("/runtime/support/launch.py").exists()
runpy.run_path("server.py")
