"""Handles the JavaScript dialogs and the downloads that an action causes."""

from collections.abc import Callable
from pathlib import Path

from pd_gym.browser.cdp import CdpCommandSender, Json
from pd_gym.browser.snapshot import Download

_MAX_DOWNLOAD_BYTES = 16 << 20


class DialogHandler:
    def __init__(self, send_command: CdpCommandSender) -> None:
        self._send_command = send_command
        self.messages: list[str] = []
        self.prompt_response: str | None = ""
        """For the next prompt(). None dismisses dialogs."""

    def handle_event(self, method: str, event: Json) -> None:
        if method == "Page.javascriptDialogOpening":
            if event["type"] != "beforeunload" and len(self.messages) < 10:
                self.messages.append(event["message"][:1000])
            accept = self.prompt_response is not None or event["type"] == "beforeunload"
            text = self.prompt_response or event.get("defaultPrompt", "")
            self._send_command("Page.handleJavaScriptDialog", accept=accept, promptText=text)


class DownloadHandler:
    """Reads the prefix of each download that an observation shows, and deletes the file."""

    def __init__(
        self, send_command: CdpCommandSender, directory: Path, on_end: Callable[[str], None]
    ) -> None:
        self._send_command = send_command
        self._on_end = on_end
        self.directory = directory
        self.completed_downloads: list[Download] = []
        self._filenames_by_guid: dict[str, str] = {}

    def enable_downloads(self) -> None:
        options = {"downloadPath": str(self.directory), "eventsEnabled": True}
        self._send_command("Browser.setDownloadBehavior", behavior="allowAndName", **options)

    def handle_event(self, method: str, event: Json) -> None:
        if method == "Page.downloadWillBegin":
            self._filenames_by_guid[event["guid"]] = event["suggestedFilename"]
        elif method == "Browser.downloadProgress" and event["guid"] in self._filenames_by_guid:
            if event["state"] != "inProgress":
                self._finish_download(event["guid"], event["state"] == "completed")
            elif event["receivedBytes"] > _MAX_DOWNLOAD_BYTES:
                self._send_command("Browser.cancelDownload", guid=event["guid"])

    def _finish_download(self, guid: str, completed: bool) -> None:
        name, path = self._filenames_by_guid.pop(guid), self.directory / guid
        if completed and path.exists():
            with path.open("rb") as file:
                prefix = file.read(4000)
            text = "(binary)" if b"\0" in prefix else prefix.decode("utf-8-sig", errors="replace")
            self.completed_downloads = [*self.completed_downloads[-9:], Download(name, text)]
            path.unlink()
        self._on_end(guid)
