from django.conf import settings
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpResponse
from django.urls import include, path
from django.views.generic import RedirectView
from django.views.static import serve

urlpatterns = [
    path("", RedirectView.as_view(url="/login/")),
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    path("login/", LoginView.as_view(redirect_authenticated_user=True), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("media/<path:path>", serve, {"document_root": settings.MEDIA_ROOT}),
    path("todo/", include("todo.urls")),
]
