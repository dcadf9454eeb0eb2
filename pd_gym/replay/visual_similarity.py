"""Visual similarity of a page to the reference's: color and detail, compared by grid cell."""

import asyncio
import functools
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pd_gym.browser.actions import get_bounding_boxes
from pd_gym.browser.normalization import TIME_PLACEHOLDER, normalize_text
from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH, Tab
from pd_gym.errors import CrashError
from pd_gym.grading.retry import AttributedFailure
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.replay.web_grader import WebGrader
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.spec.verdict import Reward, Verdict

CELL_SIZE_PIXELS = 32

_COLOR_THRESHOLDS = (8, 48)
"""Differences of mean color at which a cell's similarity is 1 and 0."""
_DETAIL_THRESHOLDS = (0.25, 0.75)
"""Relative differences of detail at which a cell's similarity is 1 and 0."""
_DETAIL_NOISE_FLOOR = 1.0

_TOLERATED_CELL_COUNT = 2
"""Allows for a blinking caret."""


@dataclass(frozen=True)
class ImageFeatures:
    color_yxc: NDArray[np.float32]
    detail_yx: NDArray[np.float32]
    """The mean change in brightness from one pixel to the next."""
    stable_yx: NDArray[np.bool_]
    """False where the page shows a time of day, or what depends on the machine."""

    @classmethod
    def from_screenshot(cls, screenshot: bytes) -> "ImageFeatures":
        from PIL import Image

        image = Image.open(io.BytesIO(screenshot)).convert("RGB")
        luminance_yx = np.asarray(image.convert("L"), np.float32)
        gradient_yx = sum(
            abs(np.diff(luminance_yx, axis=axis, append=luminance_yx.take([-1], axis)))
            for axis in (0, 1)
        )
        detail = np.reshape(
            gradient_yx,
            (
                VIEWPORT_HEIGHT // CELL_SIZE_PIXELS,
                CELL_SIZE_PIXELS,
                VIEWPORT_WIDTH // CELL_SIZE_PIXELS,
                CELL_SIZE_PIXELS,
            ),
        ).mean(axis=(1, 3))
        return cls(
            np.asarray(image.reduce(CELL_SIZE_PIXELS), np.float32),
            detail,
            np.ones_like(detail, bool),
        )

    def compute_similarity(self, other: "ImageFeatures") -> float:
        """Return 0 to 1, with `self` as the reference. Equal cells with no detail are ignored."""
        color_difference_yx = abs(self.color_yxc - other.color_yxc).max(axis=2)
        max_detail_yx = np.maximum(self.detail_yx, other.detail_yx)
        detail_difference_yx = abs(self.detail_yx - other.detail_yx) / (
            max_detail_yx + _DETAIL_NOISE_FLOOR
        )
        similarity_yx = np.interp(color_difference_yx, _COLOR_THRESHOLDS, (1, 0)) * np.interp(
            detail_difference_yx, _DETAIL_THRESHOLDS, (1, 0)
        )
        counted_similarities = similarity_yx[
            self.stable_yx & ((max_detail_yx > _DETAIL_NOISE_FLOOR) | (similarity_yx < 1))
        ]
        dissimilarity = float((1 - counted_similarities).sum()) - _TOLERATED_CELL_COUNT
        return (
            1 - dissimilarity / (counted_similarities.size - _TOLERATED_CELL_COUNT)
            if dissimilarity > 0
            else 1.0
        )


async def capture_features(tab: Tab) -> ImageFeatures:
    return await asyncio.to_thread(ImageFeatures.from_screenshot, await tab.capture_screenshot())


@functools.lru_cache(maxsize=64)
def _get_feature_cache(reference: InstalledApp, variant: int) -> dict[str, ImageFeatures]:
    return {}


async def _capture_reference_features(tab: Tab, reference: InstalledApp) -> ImageFeatures:
    features = await capture_features(tab)
    for node in tab.snapshot.nodes:
        text = normalize_text(f"{node.name} {node.value}")
        if node.ref and (
            TIME_PLACEHOLDER in text
            or any(pattern.search(text) for pattern in reference.manifest.volatile)
        ):
            for bounding_box in await get_bounding_boxes(tab, node.ref):
                left, top, right, bottom = (
                    max(edge / CELL_SIZE_PIXELS, 0) for edge in bounding_box
                )
                rows, columns = (
                    slice(int(top), math.ceil(bottom)),
                    slice(int(left), math.ceil(right)),
                )
                features.stable_yx[rows, columns] = False
    return features


async def _populate_feature_cache(grader: WebGrader, variant: int, name: str) -> None:
    """Cache the reference's image features after each stage of the lineage of `name`."""
    reference = grader.reference_app
    reference_features = _get_feature_cache(reference, variant)
    async with grader.session_factory.open_pooled_session(
        reference, screenshots_enabled=True
    ) as session:
        navigator = TraceNavigator(session, reference.source, variant)
        for trace in reference.app.get_lineage(name):
            if failure := await navigator.run_trace(trace.name):
                raise CrashError(f"the reference failed at {trace.name}: {failure.reason}")
            if trace.name not in reference_features:
                reference_features[trace.name] = await _capture_reference_features(
                    session.tab, reference
                )


async def _fail_control(start_only: bool) -> bool:
    return False


async def apply_visual_score(
    grader: WebGrader,
    verdict: Verdict,
    reward: Reward,
    variant: int,
    submitted_features: Mapping[str, ImageFeatures],
) -> Verdict:
    """Set `visual` from the features of the passed stages, and scale the reward by it."""
    if not reward.visual or not submitted_features:
        return verdict
    reference = grader.reference_app
    reference_features = _get_feature_cache(reference, variant)
    for name in sorted(submitted_features, key=lambda name: -len(reference.app.get_lineage(name))):
        if name not in reference_features:
            result = await grader.retry_policy.run_with_retries(
                functools.partial(_populate_feature_cache, grader, variant, name), _fail_control
            )
            if isinstance(result, AttributedFailure):
                return grader.create_verdict_without_replay("ungraded", result.reason)
    visual = math.fsum(
        reference_features[name].compute_similarity(features)
        for name, features in submitted_features.items()
    ) / len(submitted_features)
    reward_factor = 1 - reward.visual * (1 - visual)
    return verdict.model_copy(update={"visual": visual, "reward": verdict.reward * reward_factor})
