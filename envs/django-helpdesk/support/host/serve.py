"""Serves the project and its static files, on one thread that keeps its database connection."""

import time
from importlib import import_module

import waitress
from django.conf import settings
from django.contrib.humanize.templatetags.humanize import NaturalTimeFormatter
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.exceptions import BadRequest
from django.core.wsgi import get_wsgi_application
from django.db.models.signals import pre_save
from psycopg import pq


def refuse_markup(instance, **_):
    """Scripts put titles and addresses into pages unescaped, so either could print page source."""
    texts = (value for value in vars(instance).values() if isinstance(value, str))
    if any("<" in text for text in texts) or "'" in str(getattr(instance, "submitter_email", "")):
        raise BadRequest("This helpdesk takes plain text only.")


pre_save.connect(refuse_markup)
NaturalTimeFormatter.time_strings["now"] = "just now"  # Unlike "now", it is known to be a time.
application = StaticFilesHandler(get_wsgi_application())
import_module(settings.ROOT_URLCONF)  # So that a broken view stops the start, with its traceback.
# PostgreSQL opens its port before it is ready.
while pq.PGconn.ping(b"host=127.0.0.1 dbname=template1 user=app") == pq.Ping.REJECT:
    time.sleep(0.005)
waitress.serve(application, listen="127.0.0.1:8000", threads=1)
