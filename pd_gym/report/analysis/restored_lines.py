"""The fraction of the masked lines that a patch restores verbatim."""

from collections import Counter
from collections.abc import Iterable

from pd_gym.errors import CrashError, UserError
from pd_gym.masking import spans
from pd_gym.masking.patch import compute_changes, decode_lines
from pd_gym.runtime.install.installer import install_app, is_installed
from pd_gym.runtime.install.source import load_local_source
from pd_gym.spec import catalog
from pd_gym.spec.run import Plan, Record
from pd_gym.spec.serialization import FileTree


def _count_normalized_lines(lines: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, ("".join(line.split()) for line in lines)))


class MaskedLineIndex:
    """The masked lines of a run's tasks, for the apps whose local digest matches the plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sources: dict[str, FileTree | None] = {}

    def compute_restored_fraction(self, record: Record, patch: str) -> float | None:
        if not record.depth:
            return None
        try:
            masked_lines = self._count_masked_lines(record)
        except (UserError, CrashError):
            return None
        lines = patch.split("\n")
        added, removed = (
            _count_normalized_lines(line[1:] for line in lines if line.startswith(prefix))
            for prefix in "+-"
        )
        return (
            (masked_lines & (added - removed)).total() / masked_lines.total()
            if masked_lines
            else None
        )

    def _count_masked_lines(self, record: Record) -> Counter[str]:
        if record.app not in self._sources:
            self._sources[record.app] = None  # Caches the failure if the next line raises.
            self._sources[record.app] = self._load_source(catalog.get_app(record.app))
        if not (source := self._sources[record.app]):
            return Counter()
        masked_source = spans.apply_masks(
            source, catalog.get_app(record.app).get_masks(catalog.get_task(record.task))
        )
        paths = compute_changes(source, masked_source)
        original_lines, remaining_lines = (
            _count_normalized_lines(
                line for path in paths for line in decode_lines(tree.get(path, b""))
            )
            for tree in (source, masked_source)
        )
        return original_lines - remaining_lines

    def _load_source(self, app: catalog.App) -> FileTree | None:
        """Return the source of `app` if it is available locally. A report downloads nothing."""
        if app.digest != self._plan.apps.get(app.name):
            return None
        if not app.manifest.is_third_party:
            return load_local_source(app)
        return install_app(app, self._plan.sandbox).source if is_installed(app) else None
