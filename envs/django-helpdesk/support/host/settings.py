from pathlib import Path

SECRET_KEY = "only-for-the-sandbox"
DEBUG = False
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "host.urls"
SITE_ID = 1
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sites",
    "django.contrib.staticfiles",
    "helpdesk",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "NAME": "template1",
        "USER": "app",
        "CONN_MAX_AGE": None,
        "OPTIONS": {"sslmode": "disable", "gssencmode": "disable"},
    }
}
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "loggers": {
        "django.request": {"handlers": ["stderr"], "level": "ERROR", "propagate": False},
        "waitress": {"level": "ERROR"},
    },
}
REST_FRAMEWORK = {"DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"]}

STATIC_URL = "/static/"
STATICFILES_DIRS = [Path(__file__).parent / "static"]
MEDIA_URL = "/media/"
MEDIA_ROOT = "/state/media"

LOGIN_URL = "/login/"
LOGIN_REDIRECT_URL = "/"

HELPDESK_TEAMS_MODE_ENABLED = False
HELPDESK_TICKETS_TIMELINE_ENABLED = False
HELPDESK_ENABLE_PASSWORD_RESET = False  # No mail leaves.
HELPDESK_ENABLE_FOLLOWUP_COPY = True
HELPDESK_SHOW_DELETE_BUTTON_SUPERUSER_FOLLOW_UP = True
HELPDESK_VIEW_A_TICKET_PUBLIC = True
HELPDESK_VALID_EXTENSIONS = [".csv", ".png", ".txt"]
HELPDESK_DEFAULT_SETTINGS = {"login_view_ticketlist": False}
