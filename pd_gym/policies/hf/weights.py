"""Model loading, by a name on the Hugging Face Hub or from a directory."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from pd_gym.errors import UserError
from pd_gym.policies.hf import template


def load(
    name: str, dtype: str = "auto", schemas: bool = True, trainable: bool = False
) -> tuple[Any, Any]:
    """Return the model, on any accelerator, and its tokenizer. `name` may be a LoRA adapter."""
    with _translate_load_errors(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        template.configure_tool_calling(tokenizer, schemas)
        return _load_model(transformers.AutoModelForCausalLM, name, dtype, trainable), tokenizer


def load_vision_model(name: str, dtype: str) -> tuple[Any, Any]:
    """Return a vision-language model and its processor."""
    with _translate_load_errors(name):
        processor = transformers.AutoProcessor.from_pretrained(name)
        if not hasattr(processor, "image_processor"):
            raise UserError(f"{name} reads only text; screenshots need a vision-language model")
        processor.tokenizer.chat_template = processor.chat_template
        template.configure_tool_calling(processor.tokenizer)
        return _load_model(transformers.AutoModelForImageTextToText, name, dtype), processor


@contextlib.contextmanager
def _translate_load_errors(name: str) -> Iterator[None]:
    if name.startswith(("/", ".")) and not Path(name).is_dir():
        raise UserError(f"cannot load the model {name}: no such directory")
    try:
        yield
    except UserError:
        raise
    except (ImportError, OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise UserError(f"cannot load the model {name}: {reason}") from None


def _load_model(model_class: Any, name: str, dtype: str, trainable: bool = False) -> Any:
    if is_adapter(name):
        base_model_name = str(peft.PeftConfig.from_pretrained(name).base_model_name_or_path)
        model = model_class.from_pretrained(base_model_name, dtype=dtype)
        model = peft.PeftModel.from_pretrained(model, name, is_trainable=trainable)
    else:
        model = model_class.from_pretrained(name, dtype=dtype)
    return model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def is_adapter(name: str) -> bool:
    return (Path(name) / "adapter_config.json").is_file()


def get_context_length(model: Any) -> int | None:
    """Return the context window of `model` in tokens, if its configuration has one."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)
