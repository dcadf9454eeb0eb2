"""Names for traces and inputs, and texts and locators that are valid in every variant."""

import itertools
import re
from collections.abc import Container, Mapping, Sequence

from pd_gym.browser.locators import build_locator
from pd_gym.browser.snapshot import SnapshotNode
from pd_gym.spec.trace import InputVariants, Locator


def create_slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.casefold())[:4])


def parameterize_text(text: str, inputs: Mapping[str, InputVariants]) -> str:
    """Replace the first variant of each of `inputs` in `text` with its `${name}`."""
    for name, (value, *_) in sorted(inputs.items(), key=lambda item: -len(item[1][0])):
        if len(value) > 3:
            text = re.sub(
                rf"(?<![\w{{]){re.escape(value)}(?![\w}}])", f"${{{name}}}", text, flags=re.I
            )
    return text


def derive_input_name(label: str, inputs: Mapping[str, InputVariants]) -> str:
    """Return the name of an input, from the `label` of its field."""
    stem = create_slug(re.sub(r"\$\{\w+\}", "", parameterize_text(label, inputs))).replace("-", "_")
    return stem if stem[:1].isalpha() else "text"


def generate_unique_name(stem: str, used_names: Container[str], separator: str = "_") -> str:
    numbered = (f"{stem}{separator}{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in used_names)


def build_parameterized_locator(
    nodes: Sequence[SnapshotNode], node: SnapshotNode, inputs: Mapping[str, InputVariants]
) -> Locator:
    locator = build_locator(
        nodes, node, [variants[0] for variants in inputs.values() if len(variants[0]) > 3]
    )
    return locator.model_copy(
        update={
            key: parameterize_text(getattr(locator, key), inputs)
            for key in ("name", "near", "hint")
        }
    )
