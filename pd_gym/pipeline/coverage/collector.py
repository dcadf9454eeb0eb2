"""Collects the source lines that ran in an app's servers, its templates and the page."""

import asyncio
import base64
import bisect
import json
import posixpath
import re
from urllib.parse import unquote, urlsplit

from pd_gym.browser.cdp import CdpError, Json
from pd_gym.errors import ToolError
from pd_gym.pipeline.coverage import sourcemap
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.service import get_coverage_port
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.coverage import SourceLine

LineProbes = list[tuple[int, SourceLine]]
"""The offset in a script at which each source line starts, in ascending order."""

_SOURCE_MAP_URL_PATTERN = re.compile(r"//# sourceMappingURL=(\S+)\s*$")
_MAX_SOURCE_MAP_BYTES = 64 << 20


class CoverageCollector:
    """Reads sessions of the intact app that were started with `coverage_enabled`."""

    def __init__(self, installed_app: InstalledApp) -> None:
        self._installed_app = installed_app
        self.source_texts = {
            path: content.decode("utf-8-sig", errors="replace")
            for path, content in installed_app.source.items()
            if installed_app.workspace_spec.is_editable(path) and b"\0" not in content
        }
        self._probe_cache: dict[str, LineProbes] = {}

    async def collect_covered_lines(self, session: BrowserSession) -> set[SourceLine]:
        """Return the editable lines that ran since the last call."""
        covered_lines: set[SourceLine] = set()
        async with session.tab.enforce_timeout():
            scripts = (await session.tab.send_command("Profiler.takePreciseCoverage"))["result"]
            for script in scripts:
                if script["url"].startswith(session.tab.config.origin):
                    covered_lines |= _get_covered_lines(
                        script, await self._get_page_probes(session, script)
                    )
        for service in self._installed_app.manifest.service:
            chunks: list[bytes] = []
            stream = session.instance.sandbox.open_connection(
                get_coverage_port(service), chunks.append
            )
            await asyncio.wait([stream.response_future], timeout=20)
            stream.close()
            report = json.loads(b"".join(chunks) or "{}")
            covered_lines |= {
                (posixpath.relpath(path, "/app"), line_number)
                for path, line_number in report.get("lines", ())
            }
            for script in report.get("scripts", ()):
                covered_lines |= _get_covered_lines(
                    script, await self._get_server_probes(session, script["url"])
                )
        return {line for line in covered_lines if line[0] in self.source_texts}

    async def _get_page_probes(self, session: BrowserSession, script: Json) -> LineProbes:
        script_hash = session.tab.script_hashes.get(script["scriptId"], "")
        if script_hash and script_hash not in self._probe_cache:
            try:
                response = await session.tab.send_command(
                    "Debugger.getScriptSource", scriptId=script["scriptId"]
                )
            except CdpError:
                return []
            self._probe_cache[script_hash] = await self._build_probes(
                session, response["scriptSource"]
            )
        return self._probe_cache.get(script_hash, [])

    async def _get_server_probes(self, session: BrowserSession, url: str) -> LineProbes:
        if url not in self._probe_cache:
            code = await session.instance.sandbox.read(
                unquote(urlsplit(url).path), _MAX_SOURCE_MAP_BYTES
            )
            self._probe_cache[url] = await self._build_probes(
                session, code.decode(errors="replace")
            )
        return self._probe_cache[url]

    async def _build_probes(self, session: BrowserSession, code: str) -> LineProbes:
        """Map `code` to source lines. It is a file, a part of one, or a bundle with a map."""
        equal_paths = [path for path, text in self.source_texts.items() if text == code]
        for path in equal_paths or [
            path for path, text in self.source_texts.items() if code.strip() and code in text
        ]:
            text = self.source_texts[path]
            probes, offset = [], 0
            for line_number, line in enumerate(
                code.split("\n"), text.count("\n", 0, text.index(code)) + 1
            ):
                probes.append((offset + len(line) - len(line.lstrip()), (path, line_number)))
                offset += sourcemap.count_utf16_units(line) + 1
            return probes
        match = _SOURCE_MAP_URL_PATTERN.search(code)
        source_map = match and await self._read_source_map(session, match[1])
        if not source_map:
            return []
        line_offsets = sourcemap.compute_line_offsets(code, source_map)
        paths = {
            name: self._resolve_source_path(name) for name in {name for name, _ in line_offsets}
        }
        return sorted(
            (offset, (paths[name], line_number))
            for (name, line_number), offset in line_offsets.items()
            if paths[name]
        )

    async def _read_source_map(self, session: BrowserSession, url: str) -> str:
        if url.startswith("data:"):
            return base64.b64decode(url.partition(",")[2]).decode()
        sandbox, directories = (
            session.instance.sandbox,
            self._installed_app.manifest.source.generated,
        )
        result = await sandbox.run_command(
            ["find", *directories, "-name", posixpath.basename(url)], {}, 20
        )
        try:
            return (
                await sandbox.read(result.output.partition("\n")[0], _MAX_SOURCE_MAP_BYTES)
            ).decode()
        except ToolError:
            return ""

    def _resolve_source_path(self, name: str) -> str:
        """Strip a bundler's prefix, such as ../ or webpack://app/./, from the path `name`."""
        parts = posixpath.normpath(name).split("/")
        suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
        return (
            ""
            if "node_modules" in parts
            else next(filter(self.source_texts.__contains__, suffixes), "")
        )


def _get_covered_lines(script: Json, probes: LineProbes) -> set[SourceLine]:
    """Return the lines of `probes` that ran. V8's ranges nest, and the innermost one decides."""
    offsets = [offset for offset, _ in probes]
    ranges = (
        [block for function in script["functions"] for block in function["ranges"]]
        if probes
        else []
    )
    is_covered = [False] * len(probes)
    for block in sorted(ranges, key=lambda block: (block["startOffset"], -block["endOffset"])):
        start, end = (
            bisect.bisect_left(offsets, block[key]) for key in ("startOffset", "endOffset")
        )
        is_covered[start:end] = [block["count"] > 0] * (end - start)
    return {line for (_, line), has_run in zip(probes, is_covered, strict=True) if has_run}
