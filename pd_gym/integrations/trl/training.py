"""The output directory, trainer arguments and trainable model of both training scripts."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import peft
import torch
import transformers
import typer

from pd_gym.errors import UserError
from pd_gym.policies.hf import weights
from pd_gym.rollout.folder import describe_difference, lock_directory
from pd_gym.spec import serialization

ModelNameOption = Annotated[
    str, typer.Option(help="A name on the Hugging Face Hub, or a directory.")
]
OutputDirectoryOption = Annotated[
    Path, typer.Option(help="The run's directory. The same command resumes it.")
]
LoraRankOption = Annotated[
    int, typer.Option(min=0, help="The rank of a new LoRA adapter; 0 for none.")
]
TopLayersOption = Annotated[
    int, typer.Option(min=0, help="Put that adapter on the last N layers only.")
]
Bf16Option = Annotated[bool, typer.Option(help="Compute in bfloat16.")]
CheckpointingOption = Annotated[bool, typer.Option(help="Recompute activations, to save memory.")]
SchemasOption = Annotated[
    bool, typer.Option(help="Describe the tools in prompts. The model keeps this.")
]
LearningRateOption = Annotated[float, typer.Option(min=0, help="The learning rate.")]


class TrainingOptions(serialization.VersionedModel):
    """The content of training.json. A run is resumed only with equal options."""

    options: dict[str, Any]


@contextlib.contextmanager
def open_training_run(output_directory: Path, options: Mapping[str, Any]) -> Iterator[Path | None]:
    """Lock `output_directory`, and start or resume its run. Yield the last complete checkpoint."""
    new_options, path = (
        json.loads(json.dumps(dict(options), default=str)),
        output_directory / "training.json",
    )
    with lock_directory(output_directory):
        checkpoints = [
            state.parent for state in output_directory.glob("checkpoint-*/trainer_state.json")
        ]
        if path.exists() and (checkpoints or is_training_complete(output_directory)):
            if difference := describe_difference(
                serialization.load_model(TrainingOptions, path).options, new_options
            ):
                raise UserError(
                    f"{output_directory} holds another run ({difference}); choose a new --out"
                )
        elif checkpoints or is_training_complete(output_directory):
            raise UserError(
                f"{output_directory} holds a model but no training.json; choose a new --out"
            )
        serialization.save_model(TrainingOptions(options=new_options), path)
        yield max(
            checkpoints, key=lambda directory: int(directory.name.rpartition("-")[2]), default=None
        )


def is_training_complete(output_directory: Path) -> bool:
    return (output_directory / "model").is_dir()


def load_trainable_model(
    name: str, lora: int, top_layers: int, bf16: bool, schemas: bool = True
) -> tuple[Any, Any]:
    """Return the model and its tokenizer. If `name` is an adapter, its training continues.

    Trainable weights are float32, since bfloat16 would round small updates to zero.
    """
    is_adapter = weights.is_adapter(name)
    if is_adapter and (lora or top_layers):
        raise UserError(f"{name} is already an adapter; omit --lora and --top-layers")
    if top_layers and not lora:
        raise UserError("--top-layers needs --lora")
    dtype = "bfloat16" if bf16 and (is_adapter or lora) else "float32"
    source = str(Path(name).resolve()) if Path(name).is_dir() else name
    model, tokenizer = weights.load(source, dtype, schemas, trainable=True)
    if lora:
        layers = range(model.config.get_text_config().num_hidden_layers)
        frozen_layer_pattern = "|".join(map(str, layers[:-top_layers]))
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=lora,
            lora_alpha=2 * lora,
            target_modules="all-linear",
            exclude_modules=rf".*\.(?:{frozen_layer_pattern})\..*"
            if frozen_layer_pattern
            else None,
        )
        model = peft.get_peft_model(model, config)
    return model, tokenizer


def build_trainer_arguments(
    output_directory: Path, bf16: bool, checkpointing: bool, save_steps: int, seed: int
) -> dict[str, Any]:
    """Return the keywords that `SFTConfig` and `GRPOConfig` share."""
    return {
        "output_dir": str(output_directory),
        "bf16": bf16,
        "use_cpu": not torch.accelerator.is_available(),
        "activation_checkpointing": checkpointing,
        "logging_steps": 1,
        "save_steps": save_steps,
        "save_total_limit": 2,
        "report_to": "none",
        "seed": seed,
    }


def save_training_results(trainer: transformers.Trainer, output_directory: Path) -> None:
    """Write metrics.jsonl and then model/, which marks the run as complete."""
    lines = "".join(json.dumps(entry) + "\n" for entry in trainer.state.log_history)
    serialization.write_atomically(output_directory / "metrics.jsonl", lines.encode())
    trainer.save_model(str(output_directory / ".model"))
    (output_directory / ".model").rename(output_directory / "model")
    for checkpoint in output_directory.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
