"""Screenshot input for a vision-language model, through its processor."""

import io
import uuid
from collections.abc import Sequence, Set
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import LogitsProcessorList

from pd_gym.policies.hf.sampler import SamplingRequest, sample_next_tokens
from pd_gym.spec import images
from pd_gym.spec.run import Message

_IMAGE_MARKER = uuid.uuid4().hex
"""The placeholder of an image in rendered text. It is random, so no page or model can emit it."""


def flatten_message(message: Message) -> Message:
    """Return `message` with text content, in which a marker replaces each image."""
    if not images.get_image_urls(message):
        return message
    parts = (part.get("text", _IMAGE_MARKER) for part in message["content"])
    return {**message, "content": "\n".join(parts)}


def _decode_images(urls: Sequence[str]) -> list[Image.Image]:
    return [Image.open(io.BytesIO(images.decode_data_url(url))) for url in urls]


class VisionEncoder:
    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._reserved_tokens: list[str] = list(map(str, processor.all_special_multimodal_tokens))
        """Multimodal placeholder tokens. The model raises on one that has no matching input."""
        text_parts = [{"type": "text", "text": _IMAGE_MARKER}]
        image_prompt, text_prompt = (
            processor.apply_chat_template([{"role": "user", "content": parts}])
            for parts in ([{"type": "image"}, *text_parts], text_parts)
        )
        start = next(
            index for index, character in enumerate(text_prompt) if character != image_prompt[index]
        )
        self._image_placeholder: str = image_prompt[start : image_prompt.index(_IMAGE_MARKER)]

    def encode_prompt(self, text: str, urls: Sequence[str]) -> tuple[int, ...]:
        """Encode `text`, which has one marker for each of `urls`. Escape reserved tokens in it."""
        for token in self._reserved_tokens:
            text = text.replace(token, f"{token[0]}\u200b{token[1:]}")
        return tuple(self._build_model_inputs(text, urls)["input_ids"][0].tolist())

    def _build_model_inputs(self, text: str, urls: Sequence[str]) -> Any:
        return self._processor(
            text=[text.replace(_IMAGE_MARKER, self._image_placeholder)],
            images=[_decode_images(urls)] if urls else None,
            add_special_tokens=False,
            return_tensors="pt",
        )

    def sample_reply(
        self, model: Any, request: SamplingRequest, stop_token_ids: Set[int], temperature: float
    ) -> None:
        """Sample with no KV cache, since models differ in the position ids of an image."""
        inputs = self._build_model_inputs(
            _IMAGE_MARKER * len(request.image_urls) or ".", request.image_urls
        )
        ids = torch.tensor([request.prompt])
        inputs.update(input_ids=ids, attention_mask=torch.ones_like(ids))
        for key in [key for key in inputs if key.endswith("token_type_ids")]:
            inputs[key] = torch.tensor(self._processor.create_mm_token_type_ids(ids))
        reserved_ids = self._processor.tokenizer.convert_tokens_to_ids(self._reserved_tokens)

        def select_token(_: Tensor, logits: Tensor) -> Tensor:
            logits[:, reserved_ids] = -torch.inf
            sample_next_tokens([[request]], logits.float().cpu(), temperature)
            one_hot_scores = torch.zeros_like(logits)
            one_hot_scores[:, request.reply[-1]] = 1
            return one_hot_scores

        model.generate(
            **inputs.to(model.device, model.dtype),
            logits_processor=LogitsProcessorList([select_token]),
            do_sample=False,
            repetition_penalty=1.0,
            max_new_tokens=request.max_reply_tokens,
            eos_token_id=list(stop_token_ids),
            pad_token_id=min(stop_token_ids),
        )
