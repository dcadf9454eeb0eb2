"""Train a model on replay rewards, with TRL's GRPOTrainer. docs/training.md is the manual."""

import random
import shutil
from statistics import fmean
from typing import Annotated

import datasets
import transformers
import typer
from trl import GRPOConfig, GRPOTrainer

from pd_gym.cli import exit_codes, options, runs
from pd_gym.cli.options import create_count_option
from pd_gym.cli.settings_options import add_settings_options
from pd_gym.concurrency import get_cpu_count
from pd_gym.curriculum.teacher import Teacher
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.integrations.trl import training
from pd_gym.integrations.trl.rollouts import Rollouts, replay_reward, shuffle_within_groups
from pd_gym.spec import catalog, serialization
from pd_gym.spec.run import AgentConfig

_SHUFFLE_REWARDS_HELP = "A control: permute the rewards within each group."


_SETTINGS_FIELDS = ("reward", "sandbox", "max_steps", "prerequisites", "diffs")


@add_settings_options(*_SETTINGS_FIELDS)
def main(
    model: training.ModelNameOption,
    out: training.OutputDirectoryOption,
    suite: Annotated[str | None, typer.Option(help="Default: train, if there is no --app.")] = None,
    app: options.Apps = None,
    depth: options.Depth = None,
    kind: options.KindOption = "repair",
    curriculum: Annotated[str, typer.Option(help="A name, or a TOML file's path.")] = "adaptive",
    shuffle_rewards: Annotated[bool, typer.Option(help=_SHUFFLE_REWARDS_HELP)] = False,
    steps: Annotated[int, create_count_option("Updates of the weights.")] = 100,
    groups: Annotated[int, create_count_option("Groups in a step.")] = 4,
    samples: Annotated[int, create_count_option("Episodes in a group.", minimum=2)] = 8,
    batch: Annotated[int, create_count_option("Episodes in a forward pass of training.")] = 1,
    rate: training.LearningRateOption = 1e-6,
    beta: Annotated[float, typer.Option(min=0, help="The weight of the KL penalty.")] = 0,
    temperature: Annotated[float, typer.Option(min=0.01, help="The sampling temperature.")] = 1,
    prompt: runs.PromptOption = None,
    context: Annotated[
        int, create_count_option("An episode ends at this many tokens.", minimum=256)
    ] = 32_768,
    reply_tokens: Annotated[int, create_count_option("Maximum tokens in one reply.")] = 2048,
    lora: training.LoraRankOption = 0,
    top_layers: training.TopLayersOption = 0,
    bf16: training.Bf16Option = True,
    checkpointing: training.CheckpointingOption = True,
    workers: options.Workers = None,
    address: options.Address = None,
    save_steps: Annotated[int, create_count_option("Steps between checkpoints.")] = 10,
    seed: options.Seed = 0,
    *,
    settings: Settings,
) -> None:
    """Run groups of episodes on Ray, and learn from their rewards. The result is OUT/model."""
    excluded_names = ("out", "workers", "address", "save_steps", "settings", "excluded_names")
    run_options = {key: value for key, value in locals().items() if key not in excluded_names}
    run_options |= {name: getattr(settings, name) for name in _SETTINGS_FIELDS}
    workers = workers or get_cpu_count()
    run_options["prompt"] = system_prompt = runs.read_prompt(prompt)
    suite = suite or (None if app else "train")
    tasks = catalog.tasks(app or (), options.parse_depth_range(depth), suite, kind)
    episode_count = groups * samples
    if episode_count % batch:
        raise UserError(f"--batch {batch} must divide the {episode_count} episodes of a step")
    if reply_tokens >= context:
        raise UserError(f"--reply-tokens {reply_tokens} must be less than --context {context}")

    with training.open_training_run(out, run_options) as checkpoint:
        if training.is_training_complete(out):
            return print(f"The model is in {out / 'model'}.")

        # Restore the curriculum state of the checkpoint.
        state_path = out / "curriculum.json"
        state_path.unlink(missing_ok=True)
        if checkpoint:
            shutil.copy(checkpoint / state_path.name, state_path)
        teacher = Teacher(curriculum, tasks, state_path)

        class CurriculumSaveCallback(transformers.TrainerCallback):
            def on_step_end(self, args, trainer_state, control, **_):
                if control.should_save:
                    directory = out / f"checkpoint-{trainer_state.global_step}"
                    serialization.save_model(teacher.progress, directory / state_path.name)

        # Workers run the episodes, and send their prompts to the model in this process.
        transformers.set_seed(seed)
        policy_model, tokenizer = training.load_trainable_model(model, lora, top_layers, bf16)
        rollouts = Rollouts(
            policy_model,
            tokenizer,
            teacher,
            AgentConfig(
                policy="", prompt=system_prompt, context=context, reply_tokens=reply_tokens
            ),
            settings,
            workers=workers,
            concurrency=-(-episode_count // workers),
            address=address,
        )

        def compute_rewards(record, log_metric, trainer_state, **_):
            """Return one reward for each episode, or None for an ungraded one."""
            graded_records = [item for item in record if item.outcome != "ungraded"]
            log_metric("episodes/ungraded", 1 - len(graded_records) / len(record))
            if graded_records:
                log_metric(
                    "episodes/success", fmean(item.outcome == "pass" for item in graded_records)
                )
                log_metric("episodes/depth", fmean(item.depth for item in graded_records))
                log_metric("episodes/steps", fmean(item.steps for item in graded_records))
            if shuffle_rewards:
                rng = random.Random(f"shuffle {seed} {trainer_state.global_step}")
                record = shuffle_within_groups(record, rng)
            return replay_reward(record)

        compute_rewards.__name__ = "replay"  # TRL logs the rewards under this name.

        config = GRPOConfig(
            max_steps=steps,
            num_generations=samples,
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=episode_count // batch,
            max_completion_length=context,
            temperature=temperature,
            learning_rate=rate,
            lr_scheduler_type="constant",
            beta=beta,
            disable_dropout=True,
            **training.build_trainer_arguments(out, bf16, checkpointing, save_steps, seed),
        )
        trainer = GRPOTrainer(
            policy_model,
            reward_funcs=compute_rewards,
            args=config,
            train_dataset=datasets.Dataset.from_dict({"prompt": [""] * (steps * groups)}),
            processing_class=tokenizer,
            callbacks=[CurriculumSaveCallback()],
            rollout_func=rollouts,
        )
        with rollouts.started():
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        training.save_training_results(trainer, out)
        print(f"The model is in {out / 'model'}.")


if __name__ == "__main__":
    exit_codes.run_script(main)
