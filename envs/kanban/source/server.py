"""Start the Laneway server."""

import os

from laneway import app, db


def main() -> None:
    db.create_schema()
    port = int(os.environ.get("PORT", "8000"))
    with app.Server(("127.0.0.1", port), app.Handler) as server:
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            return


if __name__ == "__main__":
    main()
