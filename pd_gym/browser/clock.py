"""Carries the page's virtual time and random seed across documents. See js/clock.js."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

from pd_gym.browser.cdp import CdpCommandSender, Json
from pd_gym.runtime.install.installer import GUEST_DIRECTORY

_CLOCK_SCRIPT = (GUEST_DIRECTORY / "determinism.cjs").read_text() + (
    Path(__file__).parent / "js/clock.js"
).read_text()


class PageClock:
    def __init__(self, send_command: CdpCommandSender) -> None:
        self._send_command = send_command
        self._base_options: Json = {"offset": 0, "longPolls": ()}
        self._seed = 0
        self._document_count = 0
        self._skew_ms = self._elapsed_ms = 0.0
        """Milliseconds of timers that were run, in earlier documents and in this one."""
        self._script_registration: asyncio.Future[Json] | None = None

    async def configure_clock(
        self, offset_seconds: float, seed: int, long_polls: Sequence[str]
    ) -> None:
        self._base_options, self._seed = (
            {"offset": offset_seconds * 1000, "longPolls": long_polls},
            seed,
        )
        await self._register_script()

    def set_elapsed_time(self, elapsed_ms: float) -> None:
        if elapsed_ms != self._elapsed_ms:
            self._elapsed_ms = elapsed_ms
            self._register_script()

    def handle_new_document(self) -> None:
        self._document_count += 1
        self._skew_ms, self._elapsed_ms = self._skew_ms + self._elapsed_ms, 0
        self._register_script()

    def _register_script(self) -> asyncio.Future[Json]:
        """Give the next document the current virtual time and a new random seed."""
        if previous := self._script_registration:
            self._remove_script(previous) if previous.done() else previous.add_done_callback(
                self._remove_script
            )
        seed = f"{self._seed}.{self._document_count}"
        options = json.dumps(
            {**self._base_options, "skew": self._skew_ms + self._elapsed_ms, "seed": seed}
        )
        source = f"(module => {{{_CLOCK_SCRIPT}; installVirtualClock({options})}})()"
        self._script_registration = self._send_command(
            "Page.addScriptToEvaluateOnNewDocument", source=source
        )
        return self._script_registration

    def _remove_script(self, registration: asyncio.Future[Json]) -> None:
        if not registration.exception():
            self._send_command("Page.removeScriptToEvaluateOnNewDocument", **registration.result())
