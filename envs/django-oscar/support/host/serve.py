"""Serves the shop and its files, with no reloader."""

import gc
import time
from importlib import import_module

from django.conf import settings
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application
from whitenoise import WhiteNoise
from whoosh.codec.base import Segment

# Seeded dice can draw a name that the index already holds, and saving a product then fails.
Segment._random_id = staticmethod(lambda: f"{time.monotonic_ns():x}")

gc.set_threshold(200_000)  # Starting makes many objects, and next to no garbage.
site = WhiteNoise(get_wsgi_application(), autorefresh=True, max_age=3600)
site.add_files("/app/oscar/static", settings.STATIC_URL)
site.add_files(settings.MEDIA_ROOT, settings.MEDIA_URL)
import_module(settings.ROOT_URLCONF)  # So that a broken route stops the start, with its traceback.
run("127.0.0.1", 8000, site, threading=True)
