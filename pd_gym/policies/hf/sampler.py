"""Batched sampling. Requests share one row of the batch while their tokens are equal."""

import random
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, DynamicLayer


@dataclass(frozen=True)
class KvCache:
    """The keys and values of a sequence's first tokens, for each layer."""

    length: int = 0
    layers: Sequence[tuple[Tensor, Tensor]] = ()


@dataclass(eq=False)
class SamplingRequest:
    """A prompt to sample from. Sampling sets `reply` and `logprobs`, and extends `kv_cache`."""

    prompt: tuple[int, ...]
    max_reply_tokens: int
    rng: random.Random
    """One per request, so that the reply does not depend on the rest of the batch."""
    kv_cache: KvCache = KvCache()
    image_urls: Sequence[str] = ()
    """The data URLs of the prompt's images, for `VisionEncoder.sample_reply`."""
    reply: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


BatchRows = list[list[SamplingRequest]]


def sample_batch(
    model: Any, requests: Sequence[SamplingRequest], stop_token_ids: Set[int], temperature: float
) -> None:
    """Sample each reply. At `temperature` 0, decode greedily and report logprobs at 1."""
    requests_by_prompt: dict[tuple[int, ...], list[SamplingRequest]] = {}
    for request in requests:
        requests_by_prompt.setdefault(request.prompt, []).append(request)
    rows = list(requests_by_prompt.values())
    cache, ids, mask = _build_batch_inputs(model, [row[0] for row in rows])
    while rows:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        with torch.no_grad():
            logits = model(**inputs, cache=cache, use_cache=True, logits_to_keep=1).logits[:, -1]
        sample_next_tokens(rows, logits.float().cpu(), temperature)
        unfinished_rows: dict[tuple[int, int], list[SamplingRequest]] = {}
        for row_index, row in enumerate(rows):
            kv_cache = None
            for request in row:
                if (
                    request.reply[-1] in stop_token_ids
                    or len(request.reply) >= request.max_reply_tokens
                ):
                    kv_cache = kv_cache or _extract_kv_cache(
                        cache, row_index, mask[row_index].bool()
                    )
                    request.kv_cache = kv_cache
                else:
                    unfinished_rows.setdefault((row_index, request.reply[-1]), []).append(request)
        parent_indices = [row_index for row_index, _ in unfinished_rows]
        if parent_indices and parent_indices != list(range(len(rows))):
            cache.reorder_cache(mask.new_tensor(parent_indices))
        ids = mask.new_tensor([[token] for _, token in unfinished_rows])
        mask, rows = pad(mask[parent_indices], (0, 1), value=1), list(unfinished_rows.values())


def _build_batch_inputs(
    model: Any, requests: Sequence[SamplingRequest]
) -> tuple[Any, Tensor, Tensor]:
    """Return the cache, the uncached ids, and the attention mask of both. Each is left-padded."""
    cache = DynamicCache(config=model.config)
    kv_caches = [request.kv_cache for request in requests]
    longest = max(kv_caches, key=lambda kv_cache: kv_cache.length)
    for layer_index, layer_tensors in enumerate(longest.layers):
        keys, values = (tensor.new_zeros(len(kv_caches), *tensor.shape) for tensor in layer_tensors)
        for row_index, kv_cache in enumerate(kv_caches):
            if kv_cache.length:
                region = (row_index, slice(None), slice(-kv_cache.length, None))
                keys[region], values[region] = kv_cache.layers[layer_index]
        cache.update(keys, values, layer_index)

    def pad_left(rows: Sequence[Sequence[int]]) -> Tensor:
        width = max(map(len, rows))
        padded_rows = [[0] * (width - len(row)) + list(row) for row in rows]
        return torch.tensor(padded_rows, dtype=torch.long, device=model.device)

    uncached_ids = [request.prompt[request.kv_cache.length :] for request in requests]
    masks = (
        pad_left([[1] * kv_cache.length for kv_cache in kv_caches]),
        pad_left([[1] * len(ids) for ids in uncached_ids]),
    )
    return cache, pad_left(uncached_ids), torch.cat(masks, dim=1)


def sample_next_tokens(rows: BatchRows, logits: Tensor, temperature: float) -> None:
    """Append a token to each request, from the logits of its row."""
    if logits.isnan().any():
        raise ArithmeticError("the logits contain NaN")
    for row, logprobs in zip(rows, (logits / (temperature or 1)).log_softmax(-1), strict=True):
        cumulative = logprobs.double().exp().cumsum(0)
        for request in row:
            threshold = cumulative[-1] * (1 - request.rng.random())
            token = int(
                torch.searchsorted(cumulative, threshold) if temperature else logprobs.argmax()
            )
            request.reply.append(token)
            request.logprobs.append(float(logprobs[token]))


def _extract_kv_cache(cache: Any, row: int, token_mask: Tensor) -> KvCache:
    """Return the cache of `row`. It is empty for sliding windows and recurrent layers.

    Padding between cached and new tokens would corrupt those.
    """
    if any(type(layer) is not DynamicLayer or layer.keys is None for layer in cache.layers):
        return KvCache()
    layers = [
        (layer.keys[row][:, token_mask], layer.values[row][:, token_mask]) for layer in cache.layers
    ]
    return KvCache(int(token_mask.sum()), layers)
