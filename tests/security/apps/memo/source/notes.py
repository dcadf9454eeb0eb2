from pathlib import Path

FILE = Path("/state/notes.txt")


def listed():
    return FILE.read_text().splitlines() if FILE.exists() else []


def add(text):
    FILE.write_text("\n".join([*listed(), text]))  # canary-5e1f
