"""Models that are small enough to train in a test, with random weights."""

import functools
from pathlib import Path

import tokenizers
import torch
import transformers
from trl import chat_template_utils as templates

TOY_EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "toy"
TEMPLATE_WITHOUT_TOOLS, TEMPLATE_WITH_TOOLS = (
    templates.smollm2_chat_template,
    templates.qwen3_chat_template,
)
_TOKENIZER_TRAINING_TEXT = (
    "system user assistant\nRepair the app. Add Subtract from to Multiply Divide n by "
    '<call>[edit(path="ops.js", old="null", new="n + 2")] Edited ops.js at line 1. <call>[submit()]'
)

torch.set_num_threads(1)


def create_tokenizer(template: str = TEMPLATE_WITHOUT_TOOLS):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    special_tokens = ["<|im_start|>", "<|im_end|>"]
    tokenizer.train_from_iterator(
        [_TOKENIZER_TRAINING_TEXT], 400, 1, show_progress=False, special_tokens=special_tokens
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=template,
    )


@functools.cache
def _get_vocabulary_size() -> int:
    return len(create_tokenizer())


def create_model(model_type: str = "llama", **config_overrides):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 8192}
    ids = {"vocab_size": _get_vocabulary_size(), "bos_token_id": None, "eos_token_id": 1}
    config = transformers.AutoConfig.for_model(
        model_type, **{**sizes, **heads, **ids, **config_overrides}
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def compute_logprobs(model, prompt, completion, temperature: float = 1) -> list[float]:
    """Return the logprobs of `completion`, from one forward pass with no cache or padding."""
    logits = model(torch.tensor([[*prompt, *completion]])).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(completion)), list(completion)].tolist()
