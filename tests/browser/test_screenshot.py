"""What a screenshot waits for."""

import io
from urllib.parse import quote

import pytest
from PIL import Image

from pd_gym.browser import tab
from tests.browser.page_driver import PageDriver
from tests.engine_support import run_coroutine

pytestmark = pytest.mark.integration

BLACK_SVG = quote("<svg xmlns='http://www.w3.org/2000/svg'><path d='M0 0h999v999h-999z'/></svg>")


@pytest.fixture
def page(app_session, monkeypatch):
    monkeypatch.setattr(app_session, "screenshots_enabled", True)
    run_coroutine(app_session.open(visit=False))
    return PageDriver(app_session)


def measure_brightness(page, image_url):
    """Return the brightness of the page's center, after a click sets its background image."""
    paint = f"document.body.style.background = 'url({image_url})'"
    page.load_html(f'<button onclick="{paint}">Paint</button>')
    page.perform_action("click", "Paint")
    image = Image.open(io.BytesIO(run_coroutine(page.session.tab.capture_screenshot())))
    return image.convert("L").getpixel((640, 400))


def test_screenshot_waits_for_slow_image(page):
    assert measure_brightness(page, f"/picture?say={BLACK_SVG}") < 10


def test_screenshot_ignores_images_of_previous_page(page):
    page.load_html("<button onclick=\"new Image().src = '/poll'\">Load</button>")
    page.perform_action("click", "Load")
    assert page.session.tab.network.pending_media_requests
    page.load_html("Next")
    assert not page.session.tab.network.pending_media_requests


def test_screenshot_omits_image_after_timeout(page, monkeypatch):
    monkeypatch.setattr(tab, "_MEDIA_LOAD_TIMEOUT_SECONDS", 0.3)
    assert measure_brightness(page, "/poll") > 245
    assert not page.session.tab.network.pending_media_requests
