"""What the settings plug into Oscar and Django."""

import functools
from types import SimpleNamespace

from django.apps import apps
from django.conf import settings
from django.http import HttpResponseBadRequest
from oscar.core.loading import default_class_loader


class LateView:
    """A view whose module is imported at its first request, since a visit uses few of them."""

    def __init__(self, label, name, prefix):
        self._load = lambda: default_class_loader(label, [name], prefix)[0]

    def as_view(self, **options):
        view = functools.cache(lambda: self._load().as_view(**options))
        return lambda request, *args, **kwargs: view()(request, *args, **kwargs)


def load_classes(label, names, prefix):
    if not apps.ready and "views" in label.split("."):
        return [LateView(label, name, prefix) for name in names]
    return default_class_loader(label, names, prefix)


class Unscaled:
    """A thumbnailer that leaves the scaling to the browser."""

    def generate_thumbnail(self, source, **options):
        return SimpleNamespace(url=f"{settings.MEDIA_URL}{source}")

    def delete_thumbnails(self, source):
        """None is stored."""


def refuse_markup(respond):
    """Staff text is shown unescaped, and emails are templates: either could print page source."""

    def middleware(request):
        texts = (
            text for form in (request.GET, request.POST) for _, ts in form.lists() for text in ts
        )
        if any("<" in text or "{%" in text for text in texts):
            return HttpResponseBadRequest("This shop takes plain text only.")
        return respond(request)

    return middleware
