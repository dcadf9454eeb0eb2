"""Serves the comments and the page that embeds them."""

import contextlib
import logging
from pathlib import Path

from werkzeug.serving import make_server


def settings():
    from isso import config

    return config.load(config.default_file(), str(Path(__file__).with_name("isso.cfg")))


def main() -> None:
    logging.disable(logging.INFO)

    import isso

    # At the start it would ask its own site, which is not up yet, whether it answers.
    curl, isso.http.curl = isso.http.curl, lambda *_: contextlib.nullcontext(True)
    app = isso.make_app(settings())
    isso.http.curl = curl
    make_server("127.0.0.1", 8000, app, threaded=True).serve_forever()


if __name__ == "__main__":
    main()
