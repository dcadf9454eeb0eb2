import random
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.policies.hf.sampler import KvCache, SamplingRequest, sample_batch
from tests.train import tiny_models

pytestmark = pytest.mark.integration

SMALL_CONFIG = {"vocab_size": 6, "initializer_range": 0.15}
FULL_ATTENTION_MODEL, SLIDING_WINDOW_MODEL = (
    tiny_models.create_model(**SMALL_CONFIG),
    tiny_models.create_model("mistral", sliding_window=4, **SMALL_CONFIG),
)
TOKEN_IDS = st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple)


@pytest.mark.parametrize(
    "model", [FULL_ATTENTION_MODEL, SLIDING_WINDOW_MODEL], ids=["full", "sliding"]
)
@settings(max_examples=15)
@given(st.lists(st.lists(TOKEN_IDS, min_size=1, max_size=3), min_size=1, max_size=5))
def test_cached_batch_matches_single_requests(model, episodes):
    """Odd episodes start one turn later, so that a batch mixes new and cached prompts."""
    states = [((), KvCache()) for _ in episodes]
    for turn in range(4):
        batch = {}
        for index, new_ids in enumerate(episodes):
            if 0 <= (episode_turn := turn - index % 2) < len(new_ids):
                prompt = states[index][0] + new_ids[episode_turn]
                batch[index] = SamplingRequest(
                    prompt, 2 + index, random.Random(index + turn), states[index][1]
                )
        if batch:
            sample_batch(model, list(batch.values()), {5}, 0.7)
        for index, request in batch.items():
            single_request = SamplingRequest(request.prompt, 2 + index, random.Random(index + turn))
            sample_batch(model, [single_request], {5}, 0.7)
            assert request.reply == single_request.reply and 5 not in request.reply[:-1]
            assert request.reply[-1] == 5 or len(request.reply) == 2 + index
            expected_logprobs = tiny_models.compute_logprobs(
                model, request.prompt, request.reply, 0.7
            )
            assert request.logprobs == pytest.approx(expected_logprobs, abs=1e-4)
            states[index] = ((*request.prompt, *request.reply), request.kv_cache)
            assert request.kv_cache.length == (
                len(states[index][0]) - 1 if model is FULL_ATTENTION_MODEL else 0
            )


def test_token_frequencies_match_logprobs():
    requests = [SamplingRequest((0, 1), 1, random.Random(index)) for index in range(4000)]
    sample_batch(FULL_ATTENTION_MODEL, requests, set(), 1)
    counts = Counter(request.reply[0] for request in requests)
    probabilities = [
        torch.tensor(tiny_models.compute_logprobs(FULL_ATTENTION_MODEL, (0, 1), [token]))
        .exp()
        .item()
        for token in range(6)
    ]
    assert [counts[token] / 4000 for token in range(6)] == pytest.approx(probabilities, abs=0.025)


def test_shared_and_cached_tokens_are_computed_once():
    shapes = []
    hook = FULL_ATTENTION_MODEL.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: shapes.append(tuple(ids[0].shape))
    )
    with hook:
        group = [SamplingRequest((0, 1, 2), 2, random.Random(index)) for index in range(8)]
        sample_batch(FULL_ATTENTION_MODEL, group, set(), 0)
        next_request = SamplingRequest(
            (0, 1, 2, *group[0].reply, 3), 1, random.Random(0), group[0].kv_cache
        )
        sample_batch(FULL_ATTENTION_MODEL, [next_request], set(), 0)
    assert shapes == [(1, 3), (1, 1), (1, 2)]
