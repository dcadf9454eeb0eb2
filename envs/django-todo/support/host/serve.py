"""Serves the project and its static files, with no reloader."""

from importlib import import_module

from django.conf import settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application

application = StaticFilesHandler(get_wsgi_application())
import_module(settings.ROOT_URLCONF)  # So that a broken view stops the start, with its traceback.
run("127.0.0.1", 8000, application, threading=True)
