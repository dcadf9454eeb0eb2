"""Creates the database, with comments in two threads. Two of them wait for moderation."""

import time

from serve import settings

THREADS = {"/demo/": "Isso Test", "/recipes/": "Recipes"}
PUBLIC, WAITING = 1, 2
COMMENTS = (
    # Thread, author, mode, the comment that it answers, and text.
    ("/demo/", "Ada", PUBLIC, None, "Which bread keeps longest?"),
    ("/demo/", "Mei", PUBLIC, 1, "Rye, by far."),
    ("/recipes/", "Tomas", PUBLIC, None, "I doubled the ginger."),
    ("/demo/", "Noor", PUBLIC, None, "Thanks for the clear steps."),
    ("/demo/", "Ivo", WAITING, None, "Does this work at altitude?"),
    ("/recipes/", "Lena", WAITING, None, "Cheap ovens, write to me."),
)


def main() -> None:
    from isso.db import SQLite3

    conf = settings()
    db = SQLite3(conf.get("general", "dbpath"), conf)
    for uri, title in THREADS.items():
        db.threads.new(uri, title)
    first = time.time() // 86400 * 86400 - 100 * 86400
    for number, (uri, author, mode, parent, text) in enumerate(COMMENTS):
        fields = {"author": author, "mode": mode, "parent": parent, "text": text}
        place = {"created": first + number * 86400, "remote_addr": f"192.0.{number}.0"}
        db.comments.add(uri, fields | place)


if __name__ == "__main__":
    main()
