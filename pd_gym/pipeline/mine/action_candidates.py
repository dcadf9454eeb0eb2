"""Lists the candidate actions of a page: clicks, form submissions and drags."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pd_gym.browser.snapshot import BUTTON_ROLES, FIELD_ROLES, SnapshotNode
from pd_gym.browser.tab import Tab
from pd_gym.pipeline.mine import input_values
from pd_gym.pipeline.mine.inputs import (
    build_parameterized_locator,
    derive_input_name,
    generate_unique_name,
    parameterize_text,
)
from pd_gym.spec.app import CrawlConfig
from pd_gym.spec.serialization import FrozenModel
from pd_gym.spec.trace import InputVariants, Locator, Step

_AFFORDANCES_SCRIPT = Path(__file__).with_name("affordances.js").read_text().strip()
_CANCEL_BUTTON_PATTERN = re.compile(r"^(cancel|close|back|dismiss|reset|×|no\b)", re.IGNORECASE)
_ID_PATTERN = re.compile(r"[\w%-]*(?:\d|==)[\w%=-]*")
_SEARCH_LABEL_PATTERN = re.compile("search|filter|find")


class Affordance(FrozenModel):
    form: int
    submits: bool
    required: bool
    is_read_only: bool
    is_multiple: bool
    is_draggable: bool
    is_multiline: bool
    href: str
    key: str
    css_path: str


@dataclass(frozen=True)
class ActionCandidate:
    steps: tuple[Step, ...]
    signature: str
    """Equal for candidates that very likely run the same code."""
    css_path: str
    """Equal for candidates on elements with the same markup."""
    inputs: Mapping[str, InputVariants] = field(default_factory=dict)
    is_form: bool = False
    fallback: "ActionCandidate | None" = None
    """The same form with only its required fields."""


class CandidateExtractor:
    """Reads a snapshot of variant 0, given the inputs that were typed before it."""

    def __init__(
        self,
        nodes: Sequence[SnapshotNode],
        affordances: Mapping[int, Affordance],
        inputs: Mapping[str, InputVariants],
        crawl_config: CrawlConfig,
    ) -> None:
        self._nodes = nodes
        self._affordances = affordances
        self._inputs = inputs
        self._crawl_config = crawl_config

    @classmethod
    async def from_tab(
        cls, tab: Tab, inputs: Mapping[str, InputVariants], crawl_config: CrawlConfig
    ) -> "CandidateExtractor":
        async with tab.enforce_timeout():
            results = await tab.evaluate_function(_AFFORDANCES_SCRIPT, None)
        affordances = {
            int(ref): Affordance(**fields_by_name) for ref, fields_by_name in results.items()
        }
        return cls(tab.snapshot.nodes, affordances, inputs, crawl_config)

    def list_candidates(self) -> list[ActionCandidate]:
        """Return the first candidate of each signature."""
        results: dict[str, ActionCandidate] = {}
        nodes = [
            node
            for node in self._nodes
            if node.ref in self._affordances
            and "disabled" not in node.states
            and not any(
                word.casefold() in node.name.casefold() for word in self._crawl_config.avoid
            )
        ]
        for candidate in (
            *self._generate_form_candidates(nodes),
            *self._generate_click_candidates(nodes),
            *self._generate_drag_candidates(nodes),
        ):
            results.setdefault(candidate.signature, candidate)
        return list(results.values())

    def _generalize_text(self, text: str) -> str:
        """Replace the inputs, numbers and ids in `text` with placeholders."""
        return _ID_PATTERN.sub(
            "0", re.sub(r"\$\{\w+\}", "$", parameterize_text(text, self._inputs))
        )

    def _build_locator(self, node: SnapshotNode) -> Locator:
        return build_parameterized_locator(self._nodes, node, self._inputs)

    def _generate_click_candidates(
        self, nodes: Sequence[SnapshotNode]
    ) -> Iterator[ActionCandidate]:
        signatures = set()
        for node in nodes:
            affordance, name = (
                self._affordances[node.ref],
                self._generalize_text(node.name or node.hint),
            )
            actions: list[tuple[str, str]] = []
            if node.role == "link":
                actions = [("click", "")] * affordance.href.startswith(("/", "javascript:"))
                name = (
                    name
                    if "#" in affordance.href or ":" in affordance.href
                    else self._generalize_text(affordance.href)
                )
            elif node.role in BUTTON_ROLES:
                is_form_control = affordance.submits or "type=file" in node.states
                actions = [] if is_form_control else [("click", "")]
            elif node.role == "combobox":  # A scripted one opens on a click.
                actions = [("click", "")] * (
                    affordance.is_read_only and not self._list_unselected_options(node)
                )
            elif node.role not in FIELD_ROLES and "clickable" in node.states:
                actions = [("click", "")]
            elif node.role not in FIELD_ROLES and name == "$":
                actions = [("hover", ""), ("click", "double")]
            for action, text in actions:
                toggle_states = [s for s in node.states if s in ("checked", "pressed")]
                css_path = (
                    "" if node.role == "link" and name.startswith("/") else affordance.css_path
                )
                signature = json.dumps([action, text, node.role, name, css_path, toggle_states])
                if signature not in signatures:
                    signatures.add(signature)
                    step = Step.model_validate(
                        {"action": action, "on": self._build_locator(node), "text": text}
                    )
                    yield ActionCandidate((step,), signature, action + text + affordance.css_path)

    def _generate_drag_candidates(self, nodes: Sequence[SnapshotNode]) -> Iterator[ActionCandidate]:
        nodes_by_css_path = defaultdict(list)
        for node in nodes:
            if "draggable" in node.states or self._affordances[node.ref].is_draggable:
                nodes_by_css_path[self._affordances[node.ref].css_path].append(node)
        regions = [node for node in nodes if node.role == "region"]
        for css_path, draggable_nodes in nodes_by_css_path.items():
            drop_targets = [(draggable_nodes[0], "before")] * (len(draggable_nodes) > 1) + [
                (n, "") for n in regions[-1:]
            ]
            for target, position in drop_targets:
                step = Step(
                    action="drag",
                    on=self._build_locator(draggable_nodes[-1]),
                    to=self._build_locator(target),
                    text=position,
                )
                yield ActionCandidate((step,), f"drag {position} {css_path}", f"drag {css_path}")

    def _generate_form_candidates(self, nodes: Sequence[SnapshotNode]) -> Iterator[ActionCandidate]:
        groups: dict[int, list[SnapshotNode]] = defaultdict(list)
        for node in nodes:
            affordance = self._affordances[node.ref]
            is_toggle = affordance.form and node.role in ("checkbox", "radio")
            if (
                node.role in FIELD_ROLES
                or "type=file" in node.states
                or affordance.submits
                or is_toggle
            ):
                groups[affordance.form or -node.ref].append(node)
        for key, members in groups.items():
            fields = [node for node in members if not self._affordances[node.ref].submits]
            buttons = [
                n for n in members if n not in fields and not _CANCEL_BUTTON_PATTERN.match(n.name)
            ]
            if key < 0 and fields[0].role != "combobox":  # No form: try the next button.
                next_buttons = (
                    n for n in nodes[nodes.index(fields[0]) + 1 :][:2] if n.role == "button"
                )
                buttons = list(next_buttons)[:1]
            for button in [*buttons[:4], *[None] * (key < 0 or not buttons)]:
                minimal_candidate = self._build_form_candidate(fields, button, False, None)
                yield self._build_form_candidate(fields, button, True, minimal_candidate)
                if resubmission := self._build_resubmission_candidate(minimal_candidate):
                    yield resubmission

    def _build_resubmission_candidate(self, candidate: ActionCandidate) -> ActionCandidate | None:
        """Return the form candidate with the same inputs that an ancestor submitted."""
        ancestor_names = {name: re.sub(r"_\d+$", "", name) for name in candidate.inputs}
        if not ancestor_names or any(old == new for new, old in ancestor_names.items()):
            return None
        names = {new: f"${{{old}}}" for new, old in ancestor_names.items()}
        steps = tuple(step.substitute_inputs(names) for step in candidate.steps)
        return ActionCandidate(
            steps, f"again {candidate.signature}", candidate.css_path, is_form=True
        )

    def _build_form_candidate(
        self,
        fields: Sequence[SnapshotNode],
        button: SnapshotNode | None,
        fills_all_fields: bool,
        fallback: ActionCandidate | None,
    ) -> ActionCandidate:
        inputs: dict[str, InputVariants] = {}
        steps: list[Step] = []
        has_password = any("type=password" in node.states for node in fields)
        toggles = [node for node in fields if node.role in ("checkbox", "radio")]
        for node in fields[:16]:
            affordance = self._affordances[node.ref]
            is_selected = fills_all_fields or affordance.required or not steps
            if "type=file" in node.states:
                steps += [
                    Step(action="upload", on=self._build_locator(node), text="table.csv")
                ] * is_selected
            elif node in toggles:
                needs_check = node == toggles[-1] and not any(
                    "checked" in n.states for n in toggles
                )
                steps += [Step(action="click", on=self._build_locator(node))] * (
                    fills_all_fields and needs_check
                )
            elif options := self._list_unselected_options(node):
                is_unset = not re.search(r"\w", node.value) or len(fields) == 1
                if (is_unset and is_selected) or (
                    fills_all_fields and (len(fields) <= 3 or affordance.is_multiple)
                ):
                    steps.append(
                        Step(action="select", on=self._build_locator(node), text=options[0])
                    )
            elif (
                is_selected
                and not affordance.is_read_only
                and not (node.value and any(s.action == "type" for s in steps))
            ):
                text = self._choose_input_text(node, inputs, has_password)
                steps.append(Step(action="type", on=self._build_locator(node), text=text))
        if button:
            steps.append(Step(action="click", on=self._build_locator(button)))
        elif steps and steps[-1].action == "type":
            steps.append(Step(action="press", text="Enter"))
        last_node = button or fields[0]
        names = [self._generalize_text(self._affordances[n.ref].key or n.name) for n in fields[:3]]
        css_path = self._affordances[last_node.ref].css_path
        has_values = [bool(node.value) for node in fields[:2]]  # Tells edit from create.
        signature = json.dumps(
            [
                "form",
                names,
                has_values,
                self._generalize_text(last_node.name),
                bool(button),
                css_path,
            ]
        )
        distinct_fallback = fallback if fallback and len(fallback.steps) != len(steps) else None
        return ActionCandidate(tuple(steps), signature, css_path, inputs, True, distinct_fallback)

    def _list_unselected_options(self, node: SnapshotNode) -> list[str]:
        """Return the options that would change `node`, those with the lineage's inputs first."""
        names = []
        for option in self._nodes[self._nodes.index(node) + 1 :]:
            if not option.is_select_option:
                break
            if option.name != node.value and re.search(r"\w", option.name):
                names.append(parameterize_text(option.name, self._inputs))
        return sorted(names, key=lambda name: "${" not in name)

    def _choose_input_text(
        self, node: SnapshotNode, inputs: dict[str, InputVariants], has_password: bool
    ) -> str:
        """Return the text of a `type` step. A new input is added to `inputs`."""
        affordance, all_inputs = self._affordances[node.ref], {**self._inputs, **inputs}
        label = f"{node.name} {affordance.key}".casefold()
        kind = input_values.infer_input_kind(node, label, affordance.is_multiline)
        base = (
            "password"
            if kind == "password"
            else derive_input_name(node.name or affordance.key, all_inputs)
        )
        if base in all_inputs and has_password:  # A sign-in reuses the sign-up's input.
            return f"${{{base}}}"
        word_inputs = [name for name, variants in all_inputs.items() if variants[0].isalpha()]
        if word_inputs and (node.role == "searchbox" or _SEARCH_LABEL_PATTERN.search(label)):
            return f"${{{word_inputs[-1]}}}"
        variants = input_values.find_configured_value(self._crawl_config.values, label)
        if isinstance(variants, str):
            return variants
        name, is_new = generate_unique_name(base, all_inputs), variants not in all_inputs.values()
        inputs[name] = (
            variants
            if variants and is_new
            else input_values.generate_input_variants(kind, len(all_inputs))
        )
        return f"${{{name}}}"
