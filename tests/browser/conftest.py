import pytest

from tests.browser.page_driver import PageDriver, open_app_session
from tests.engine_support import run_coroutine


@pytest.fixture(scope="module")
def app_session():
    with open_app_session("echo") as session:
        run_coroutine(session.start_app(session.installed_app.source))
        yield session


@pytest.fixture
def page(app_session):
    """A driver for a new browser context."""
    run_coroutine(app_session.open(visit=False))
    return PageDriver(app_session)
