"""A run's screenshots. Each is stored once as a file, and transcripts contain only its path."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from pd_gym.errors import UserError
from pd_gym.spec import images, serialization
from pd_gym.spec.run import Event, MessageEvent, Turn

_SCREENSHOT_PATH_PATTERN = re.compile(r"pictures/[0-9a-f]{32}\.jpg")


class ScreenshotStore:
    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory

    def save_event_screenshots(self, event: Event) -> Event:
        """Save the screenshots of `event`, and return a copy with paths instead of data URLs."""
        if isinstance(event, Turn) and event.screenshots:
            paths = {name: self._save_screenshot(url) for name, url in event.screenshots.items()}
            return event.model_copy(update={"screenshots": paths})
        if isinstance(event, MessageEvent) and images.get_image_urls(event.message):
            return event.model_copy(
                update={"message": images.replace_image_urls(event.message, self._save_screenshot)}
            )
        return event

    def resolve_path(self, name: str) -> str:
        """Return the absolute path of the screenshot that a transcript calls `name`."""
        path = self._run_directory.resolve() / name
        if not (_SCREENSHOT_PATH_PATTERN.fullmatch(name) and path.is_file()):
            raise UserError(f"{self._run_directory} lacks the screenshot {name[:80]!r}")
        return str(path)

    def read_data_url(self, name: str) -> str:
        return images.encode_data_url(Path(self.resolve_path(name)).read_bytes())

    def copy_screenshots(self, source_store: "ScreenshotStore", turns: Iterable[Turn]) -> None:
        """Copy the screenshots of `turns` from `source_store`."""
        for name in {name for turn in turns for name in turn.screenshots.values()}:
            self._save_screenshot(source_store.read_data_url(name))

    def _save_screenshot(self, url: str) -> str:
        jpeg = images.decode_data_url(url)
        name = f"pictures/{hashlib.sha256(jpeg).hexdigest()[:32]}.jpg"
        if not (self._run_directory / name).exists():
            serialization.write_atomically(self._run_directory / name, jpeg)
        return name
