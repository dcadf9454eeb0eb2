"""Fine-tune a model on episodes, with TRL's SFTTrainer. docs/training.md is the manual."""

import hashlib
import sys
from pathlib import Path
from typing import Annotated

import datasets
import transformers
import typer
from trl import SFTConfig, SFTTrainer

from pd_gym.cli import exit_codes, options
from pd_gym.cli.options import create_count_option
from pd_gym.errors import UserError
from pd_gym.export.dataset import DatasetExporter, ExportFilter
from pd_gym.integrations.trl import training
from pd_gym.policies.hf import weights
from pd_gym.report.summary import LoadedRun


def main(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory of `pd-gym eval`.")],
    model: training.ModelNameOption,
    out: training.OutputDirectoryOption,
    suite: Annotated[str | None, typer.Option(help="Default: all but the suite test.")] = None,
    app: options.Apps = None,
    depth: options.Depth = None,
    min_reward: Annotated[float | None, typer.Option(help="Default: passed episodes.")] = None,
    privileged: Annotated[bool, typer.Option(help="Also take the oracle's episodes.")] = False,
    max_length: Annotated[
        int | None, create_count_option("Tokens in a row. Default: the model's window.")
    ] = None,
    skip_long: Annotated[bool, typer.Option(help="Skip longer rows instead of failing.")] = False,
    epochs: Annotated[int, create_count_option("Passes over the rows.")] = 1,
    batch: Annotated[int, create_count_option("Rows in a forward pass.")] = 1,
    accumulate: Annotated[int, create_count_option("Forward passes in a step.")] = 8,
    rate: training.LearningRateOption = 1e-5,
    lora: training.LoraRankOption = 0,
    top_layers: training.TopLayersOption = 0,
    schemas: training.SchemasOption = True,
    bf16: training.Bf16Option = True,
    checkpointing: training.CheckpointingOption = True,
    save_steps: Annotated[int, create_count_option("Steps between checkpoints.")] = 50,
    seed: options.Seed = 0,
) -> None:
    """Export the episodes of DIR, and train on their replies. The result is OUT/model."""
    run_options = {
        key: value for key, value in locals().items() if key not in ("out", "save_steps")
    }
    loaded_run = LoadedRun.from_directory(run)
    export_filter = ExportFilter(
        min_reward, options.parse_depth_range(depth), include_privileged=privileged
    )
    export_filter = export_filter.restrict_tasks(app or (), suite, loaded_run.plan.family)
    run_options["episodes"] = hashlib.sha256(repr(loaded_run.records).encode()).hexdigest()[:16]

    with training.open_training_run(out, run_options) as checkpoint:
        if training.is_training_complete(out):
            return print(f"The model is in {out / 'model'}.")

        # The data: what `pd-gym export --format trl` writes.
        exporter = DatasetExporter(loaded_run, export_filter)
        exporter.write_dataset("trl", out / "rows.jsonl")
        print(f"{exporter.row_count} rows. Skipped: {exporter.skip_summary or 'nothing'}.")
        rows = datasets.Dataset.from_json(str(out / "rows.jsonl"), cache_dir=str(out / "cache"))

        transformers.set_seed(seed)
        policy_model, tokenizer = training.load_trainable_model(
            model, lora, top_layers, bf16, schemas
        )
        config = SFTConfig(
            max_length=None,  # Any number would truncate longer rows, with no warning.
            assistant_only_loss=True,
            num_train_epochs=epochs,
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=accumulate,
            learning_rate=rate,
            **training.build_trainer_arguments(out, bf16, checkpointing, save_steps, seed),
        )
        try:
            trainer = SFTTrainer(
                policy_model, config, train_dataset=rows, processing_class=tokenizer
            )
        except ValueError as error:
            raise UserError(f"TRL cannot train {model}: {error}") from None

        # A row is never truncated: it is trained on completely, or skipped.
        limit = max_length or weights.get_context_length(policy_model) or sys.maxsize
        lengths = [len(ids) for ids in trainer.train_dataset["input_ids"]]
        fitting_indices = [index for index, length in enumerate(lengths) if length <= limit]
        if long_count := len(lengths) - len(fitting_indices):
            message = (
                f"{long_count} of {len(lengths)} rows exceed {limit} tokens, up to {max(lengths)}"
            )
            if not (skip_long and fitting_indices):
                hint = ", or pass --skip-long" if fitting_indices else ""
                raise UserError(f"{message}; raise --max-length{hint}")
            print(f"{message}; they are skipped.")
            trainer.train_dataset = trainer.train_dataset.select(fitting_indices)

        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        training.save_training_results(trainer, out)
        print(f"The model is in {out / 'model'}.")


if __name__ == "__main__":
    exit_codes.run_script(main)
