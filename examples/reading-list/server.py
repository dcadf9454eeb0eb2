"""A reading list: add a book, start it, log pages, and finish it."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE = Path(__file__).with_name("index.html")
DATA = Path(os.environ.get("DATA_DIR", ".")) / "books.json"


def load():
    return json.loads(DATA.read_text()) if DATA.exists() else []


def add_book(books, form):
    title = " ".join(form["title"].split())
    if not title:
        raise ValueError("A book needs a title")
    books.append({"title": title, "status": "waiting", "sittings": []})
    books.sort(key=lambda book: book["title"].casefold())


def start_book(books, form):
    book = books.pop(int(form["index"]))
    book["status"] = "reading"
    books.insert(0, book)


def log_pages(books, form):
    book = books[int(form["index"])]
    pages = int(form["pages"])
    if pages < 1:
        raise ValueError("Log one page or more")
    book["sittings"].append(pages)


def finish_book(books, form):
    book = books.pop(int(form["index"]))
    book["status"] = "finished"
    books.append(book)


ACTIONS = {
    "/add": add_book,
    "/start": start_book,
    "/log": log_pages,
    "/finish": finish_book,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/":
            self.answer(200, PAGE.read_text(), "text/html")
        elif self.path == "/books":
            self.answer(200, json.dumps(load()), "application/json")
        else:
            self.answer(404, "Not found")

    def do_POST(self):
        if self.path not in ACTIONS:
            return self.answer(404, "Not found")
        books = load()
        try:
            form = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ACTIONS[self.path](books, form)
        except (ValueError, LookupError) as error:
            return self.answer(400, str(error))
        DATA.write_text(json.dumps(books))
        self.answer(200, "Saved")

    def answer(self, status, text, kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
