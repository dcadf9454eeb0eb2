"""Detection of removed code in agent-readable text, and of expected output in statements."""

import re
from collections.abc import Iterable, Iterator

from pd_gym.browser.normalization import normalize_text
from pd_gym.masking import spans
from pd_gym.pipeline.craft.duplicate_code import find_duplicated_files, strip_whitespace
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.signals.page_state import PhraseSequence
from pd_gym.spec.catalog import App
from pd_gym.spec.task import Mask, Task
from pd_gym.spec.trace import VARIANT_COUNT, get_inputs, substitute_inputs

_MIN_LEAK_WORD_COUNT = 3


class LeakDetector:
    def __init__(self, installed_app: InstalledApp) -> None:
        self._installed_app = installed_app
        files = (
            path.read_bytes()
            for path in installed_app.runtime.directory.rglob("*")
            if path.is_file() and path.suffix != ".pyc"
        )
        texts = (content for content in files if b"\0" not in content[:1000])
        self._non_workspace_texts = {
            "the runtime": strip_whitespace(texts),
            "the seed data": strip_whitespace(installed_app.seed_state.values()),
        }

    def find_mask_leaks(self, mask: Mask, page_texts: Iterable[str]) -> Iterator[str]:
        """Yield each location of removed code. `page_texts` come from the reference's pages."""
        source = self._installed_app.source
        masked_files = spans.apply_masks(source, [mask])
        texts_by_location = {
            **self._non_workspace_texts,
            "the workspace": strip_whitespace(masked_files.values()),
            "the reference's pages": strip_whitespace(text.encode() for text in page_texts),
        }
        for location, text in texts_by_location.items():
            for path in find_duplicated_files(source, mask.cuts, text):
                yield f"code removed from {path} can be read in {location}"


def find_statement_leaks(app: App, task: Task) -> Iterator[str]:
    """Yield expected phrases in the statement, except for control names and typed input."""
    lineage = app.get_lineage(task.lineage[-1])
    statement = PhraseSequence([normalize_text(task.statement)])
    steps = [step for trace in lineage for step in trace.steps]
    locators = [locator for step in steps for locator in (step.on, step.to) if locator]
    route_texts = [step.text for step in steps] + [
        text for locator in locators for text in (locator.name, locator.near)
    ]
    for variant in range(VARIANT_COUNT):
        inputs = get_inputs(lineage, variant)
        route = PhraseSequence(
            normalize_text(substitute_inputs(text, inputs)) for text in route_texts
        )
        for trace in (trace for trace in lineage if trace.name in task.targets):
            for signal in (
                signal
                for step in trace.steps
                for signal in step.get_signals(variant)
                if signal.least
            ):
                is_long = len(re.findall(r"\w+", signal.text)) >= _MIN_LEAK_WORD_COUNT
                if (
                    is_long
                    and statement.count_phrase(signal.text)
                    and not route.count_phrase(signal.text)
                ):
                    yield f'the statement reveals "{signal.text}"'
