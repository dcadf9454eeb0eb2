from django.conf import settings
from django.http import HttpResponse, HttpResponseNotFound
from django.urls import include, path
from django.views.static import serve

# The app links to Django's admin site, where templates can be written. It is left out.
MODELS = ["queue", "presetreply", "kbcategory", "kbitem", "emailtemplate"]
PAGES = {f"helpdesk_{model}_changelist": f"{model}/" for model in MODELS}
PAGES |= {"auth_user_changelist": "user/", "auth_user_change": "user/<object_id>/"}


def left_out(request, **kwargs):
    return HttpResponseNotFound("The admin site is not installed.")


admin = [path(route, left_out, name=name) for name, route in PAGES.items()]

urlpatterns = [
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    path("admin/", include((admin, "admin"))),
    path("media/<path:path>", serve, {"document_root": settings.MEDIA_ROOT}),
    path("", include("helpdesk.urls")),
]
