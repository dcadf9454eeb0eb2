"""Serves the app offline. With --migrate, it only creates the database."""

import sys
from collections import defaultdict

import email_validator
import flask_migrate
from werkzeug.serving import make_server


def main() -> None:
    migrate = "--migrate" in sys.argv
    email_validator.CHECK_DELIVERABILITY = False  # It would ask DNS.
    if not migrate:  # The seeded database is up to date, and the check is slow.
        flask_migrate.upgrade = lambda *args, **kwargs: None

    from ihatemoney.currency_convertor import CurrencyConverter
    from ihatemoney.run import create_app

    CurrencyConverter.get_rates = lambda self: defaultdict(lambda: 1.0)  # It would ask a web API.
    app = create_app()
    if not migrate:
        make_server("127.0.0.1", 8000, app, threaded=True).serve_forever()


if __name__ == "__main__":
    main()
