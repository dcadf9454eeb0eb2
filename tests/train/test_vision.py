"""`hf:` with screenshots, on a tiny vision-language model."""

import io

import pytest
import torch
import transformers
from PIL import Image

from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.policies import registry
from pd_gym.rollout.pool import Pool
from pd_gym.spec import images
from pd_gym.spec.run import AgentConfig, Job
from tests.engine_support import run_coroutine
from tests.train import tiny_models

pytestmark = pytest.mark.integration

PARTS_ONLY_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def batcher(tmp_path_factory):
    directory, tokenizer = tmp_path_factory.mktemp("vision_model"), tiny_models.create_tokenizer()
    tokenizer.add_special_tokens({"extra_special_tokens": ["<image>"]})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(
            **sizes, num_hidden_layers=2, image_size=16, patch_size=8
        ),
        text_config=tiny_models.create_model(
            vocab_size=len(tokenizer), initializer_range=0.3
        ).config,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    transformers.LlavaProcessor(
        transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=PARTS_ONLY_TEMPLATE,
    ).save_pretrained(directory)
    return registry.load_driver_model(
        AgentConfig(policy=f"hf:{directory}", reply_tokens=6), screenshots_enabled=True
    )


def sample_replies(batcher, *colours):
    """Return the token record of one reply after each image, and the images."""
    messages, decoded_images, token_records = (
        [{"role": "user", "content": "A page says <image>."}],
        [],
        [],
    )
    with batcher.open_conversation(Job(task="any")) as conversation:
        for colour in colours:
            Image.new("RGB", (64, 40), colour).save(file := io.BytesIO(), "jpeg")
            decoded_images.append(Image.open(file))
            messages.append(
                images.build_screenshot_message(
                    {"current": images.encode_data_url(file.getvalue())}
                )
            )
            reply = run_coroutine(conversation.complete(messages, []))
            messages.append(reply.message)
            token_records.append(reply.tokens)
    return token_records, decoded_images


def test_replies_depend_on_images_and_keep_token_ids(batcher):
    (first, second), decoded_images = sample_replies(batcher, "red", "blue")
    assert second.prompt[: len(first.prompt + first.reply)] == first.prompt + first.reply
    image_token_id = batcher.model.config.image_token_index
    assert (first.prompt.count(image_token_id), second.prompt.count(image_token_id)) == (4, 8)

    image_processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    ids = torch.tensor([second.prompt + second.reply[:-1]])
    with torch.no_grad():
        logits = batcher.model(ids, **image_processor(decoded_images, return_tensors="pt")).logits[
            0
        ]
    logits[:, image_token_id] = -torch.inf
    expected_logprobs = logits[-len(second.reply) :].log_softmax(-1)[
        range(len(second.reply)), second.reply
    ]
    assert second.logprobs == pytest.approx(expected_logprobs.tolist(), abs=1e-4)
    assert sample_replies(batcher, "green")[0][0].logprobs != pytest.approx(
        first.logprobs, abs=1e-3
    )


def test_text_only_model_rejects_screenshots(tmp_path):
    tiny_models.create_tokenizer().save_pretrained(tmp_path)
    tiny_models.create_model().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="reads only text"):
        Pool(f"hf:{tmp_path}", Settings(screenshots=True))
