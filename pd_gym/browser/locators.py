"""Finds the snapshot node of a locator, and builds the locator of a node."""

from collections.abc import Iterable, Sequence

from pd_gym.browser.normalization import normalize_text
from pd_gym.browser.snapshot import CONTROL_ROLES, SnapshotNode, is_leaf
from pd_gym.spec.trace import Locator

_MAX_ANCHOR_DISTANCE_NODES = 60


def _normalize_name(text: str) -> str:
    return normalize_text(text).casefold()


def _find_matching_indices(nodes: Sequence[SnapshotNode], locator: Locator) -> list[int]:
    name = _normalize_name(locator.name)
    indices = [
        index
        for index, node in enumerate(nodes)
        if node.ref
        and (
            node.role == locator.role or (locator.role == "text" and node.role not in CONTROL_ROLES)
        )
        and _normalize_name(node.name) == name
    ]
    if locator.role == "text":  # Prefer rendered text to the name of a region.
        indices = [i for i in indices if is_leaf(nodes, i)] or indices
    return [i for i in indices if locator.hint and nodes[i].hint == locator.hint] or indices


def _find_anchor_indices(nodes: Sequence[SnapshotNode], text: str) -> list[int]:
    expected = _normalize_name(text)
    names = [("" if node.is_select_option else _normalize_name(node.name)) for node in nodes]
    exact_matches = [i for i, name in enumerate(names) if name == expected]
    return exact_matches or [i for i, name in enumerate(names) if f" {expected} " in f" {name} "]


def _compute_anchor_distances(
    nodes: Sequence[SnapshotNode], anchors: Iterable[int]
) -> dict[int, tuple[int, bool, int]]:
    """Return each node's distance to `anchors`: by common ancestor, then by reading order."""
    anchor_indices = set(anchors)
    distances: dict[int, tuple[int, bool, int]] = {}
    for is_before in (False, True):
        anchor, shared_depth = None, 0
        for index in reversed(range(len(nodes))) if is_before else range(len(nodes)):
            if index in anchor_indices:
                anchor, shared_depth = index, nodes[index].depth + 1
            elif anchor is not None:
                shared_depth = min(shared_depth, nodes[index + is_before].depth)
            if anchor is not None:
                distance = (-shared_depth, is_before, abs(index - anchor))
                distances[index] = min(distances.get(index, distance), distance)
    return distances


def find_node(nodes: Sequence[SnapshotNode], locator: Locator) -> SnapshotNode | None:
    indices = _find_matching_indices(nodes, locator)
    if locator.near and indices:
        distances = _compute_anchor_distances(nodes, _find_anchor_indices(nodes, locator.near))
        indices = sorted(indices, key=distances.__getitem__) if distances else []
    return nodes[indices[locator.nth]] if locator.nth < len(indices) else None


def build_locator(
    nodes: Sequence[SnapshotNode], node: SnapshotNode, preferred_texts: Iterable[str] = ()
) -> Locator:
    """Return a locator for `node`. Nearby texts in `preferred_texts` are tried first as anchors."""
    base_locator = Locator(role=node.role, name=node.name, hint=node.hint)
    indices, index = _find_matching_indices(nodes, base_locator), nodes.index(node)
    if indices == [index]:
        return base_locator
    distances = _compute_anchor_distances(nodes, [index])
    nearby_indices = range(
        max(index - _MAX_ANCHOR_DISTANCE_NODES, 0),
        min(index + _MAX_ANCHOR_DISTANCE_NODES, len(nodes)),
    )
    texts = [
        nodes[i].name
        for i in sorted(nearby_indices, key=lambda i: (distances[i][0], i > index, distances[i][2]))
        if 0 < len(nodes[i].name) < 80 and i != index and not nodes[i].is_select_option
    ]
    preferred_anchors = [
        preferred for text in texts for preferred in preferred_texts if preferred in text
    ]
    for text in dict.fromkeys(preferred_anchors + [t for t in texts if any(map(str.isalpha, t))]):
        anchored_locator = base_locator.model_copy(update={"near": text})
        if find_node(nodes, anchored_locator) == node:
            return anchored_locator
    return base_locator.model_copy(update={"nth": indices.index(index) if index in indices else 0})


def build_locator_for_ref(nodes: Sequence[SnapshotNode], ref: int) -> Locator | None:
    return next((build_locator(nodes, node) for node in nodes if node.ref == ref != 0), None)
