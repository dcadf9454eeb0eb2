"""The toy app, a tiny model and the real scripts: export, SFT, `hf:`, and both GRPO adapters."""

import json
import pickle
import random
import runpy
import sys
from types import SimpleNamespace

import datasets
import pytest
import ray
import torch
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from pd_gym import get_tool_schemas
from pd_gym.curriculum.teacher import Teacher
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.errors import CrashError, UserError
from pd_gym.export.dataset import DatasetExporter, ExportFilter
from pd_gym.integrations.trl import training
from pd_gym.integrations.trl.environment import EPISODE_ENDED_MESSAGE, Environments
from pd_gym.integrations.trl.rollouts import (
    Rollouts,
    build_rollout_columns,
    replay_reward,
    require_training_signal,
    shuffle_within_groups,
)
from pd_gym.policies.hf import weights
from pd_gym.policies.sampled import sampled
from pd_gym.report.summary import LoadedRun
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.pool import Pool, Rollout
from pd_gym.rollout.run import Run
from pd_gym.rollout.workers import cluster
from pd_gym.spec import catalog, serialization
from pd_gym.spec.curriculum import CurriculumState
from pd_gym.spec.run import AgentConfig
from tests.docs.markdown_examples import read_code_blocks
from tests.report import synthetic_runs
from tests.train import tiny_models

pytestmark = pytest.mark.integration

TASK_ID, PROMPT = "calculator.add-2", "Repair the app."
SETTINGS = Settings(reward="paper", max_steps=3)
CPU_OPTIONS = {
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "report_to": "none",
}


def run_script(name, *arguments, **options):
    """Run the script in this process, which has imported torch. Return its exit status."""
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(
            sys, "argv", [name, *map(str, arguments), *flags, "--no-bf16", "--no-checkpointing"]
        )
        runpy.run_path(
            str(tiny_models.TOY_EXAMPLE_DIRECTORY.parents[1] / "scripts" / name),
            run_name="__main__",
        )
    return exit_info.value.code


def read_metrics(output_directory):
    entries = map(json.loads, (output_directory / "metrics.jsonl").read_text().splitlines())
    return [entry for entry in entries if "loss" in entry]


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """One Ray cluster, four episodes of the guesser, and a model that was trained on them."""
    root = tmp_path_factory.mktemp("toy")
    (suite := root / "suite.toml").write_text(f'tasks = ["{TASK_ID}"]')
    for part in (tiny_models.create_model(), tiny_models.create_tokenizer()):
        part.save_pretrained(root / "base")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PD_GYM_PATH", str(tiny_models.TOY_EXAMPLE_DIRECTORY))
        patch.syspath_prepend(tiny_models.TOY_EXAMPLE_DIRECTORY)
        with cluster.start_private_cluster(1):
            tasks = [catalog.get_task(TASK_ID)]
            pool = Pool(AgentConfig(policy="guesser:Guesser", prompt=PROMPT), SETTINGS, workers=1)
            outcomes = [r.outcome for r in Run(root / "teacher", pool, tasks, samples=4).play()]
            assert sorted(outcomes) == ["fail", "fail", "pass", "pass"]
            budget = {"epochs": 120, "batch": 4, "accumulate": 1, "rate": 0.02, "save_steps": 999}
            data = {"suite": suite, "min_reward": 0, "model": root / "base", "out": root / "sft"}
            assert (
                run_script("train_sft.py", root / "teacher", "--no-schemas", **data, **budget) == 0
            )
            yield SimpleNamespace(root=root, suite=suite, tasks=tasks, model=root / "sft" / "model")
    assert not ray.is_initialized()


@pytest.fixture(scope="module")
def rollouts(toy):
    agent = AgentConfig(policy=f"hf:{toy.model}", prompt=PROMPT, reply_tokens=40)
    records = list(Run(toy.root / "eval", Pool(agent, SETTINGS, workers=1), toy.tasks, 8).play())
    return [Rollout(record, Folder(toy.root / "eval").transcript(record)) for record in records]


def test_export_loads_in_sft_trainer_unchanged(toy, tmp_path):
    DatasetExporter(LoadedRun.from_directory(toy.root / "teacher"), ExportFilter()).write_dataset(
        "trl", path := tmp_path / "sft.jsonl"
    )
    rows = datasets.load_dataset("json", data_files=str(path), cache_dir=str(tmp_path))["train"]
    config = SFTConfig(
        tmp_path, max_length=None, assistant_only_loss=True, max_steps=1, **CPU_OPTIONS
    )
    tokenizer = tiny_models.create_tokenizer(tiny_models.TEMPLATE_WITH_TOOLS)
    trainer = SFTTrainer(
        tiny_models.create_model(), config, train_dataset=rows, processing_class=tokenizer
    )
    row, exported_row = trainer.train_dataset[0], json.loads(path.read_text().splitlines()[0])
    assert tokenizer.decode(row["input_ids"]) == tokenizer.apply_chat_template(
        exported_row["messages"],
        exported_row["tools"],
        chat_template=trainer.chat_template,
        tokenize=False,
    )
    trained_text = tokenizer.decode([label for label in row["labels"] if label >= 0])
    assert '{"path": "ops.js", "old": "null", "new": "n + 2"}' in trained_text
    assert '{"name": "submit", "arguments": {}}' in trained_text and "Edited" not in trained_text
    assert trainer.train().training_loss > 0


def test_hf_policy_records_ids_logprobs_and_mask(toy, rollouts):
    assert {rollout.record.outcome for rollout in rollouts} == {"pass", "fail"}
    model, tokenizer = weights.load(str(toy.model))
    for rollout in rollouts:
        row = sampled(*rollout.transcript.contexts)
        expected_logprobs = tiny_models.compute_logprobs(model, row.prompt, row.completion)
        masked = [logprob * bit for logprob, bit in zip(expected_logprobs, row.mask, strict=True)]
        assert row.logprobs == pytest.approx(masked, abs=1e-3)
        assert rollout.record.usage.reply_tokens == sum(row.mask)
        assert rollout.record.usage.cached_tokens > len(row.prompt)
        if rollout.record.outcome == "pass":
            sampled_ids = [id for id, bit in zip(row.completion, row.mask, strict=True) if bit]
            assert tokenizer.decode(sampled_ids) == (
                '<call>[edit(path="ops.js", old="null", new="n + 2")]<|im_end|>'
                "<call>[submit()]<|im_end|>"
            )


def test_training_excludes_test_suite_by_default(tmp_path, capsys, monkeypatch):
    held_out = catalog.tasks(suite="test")[0]
    synthetic_runs.TranscriptBuilder(
        synthetic_runs.create_run_directory(tmp_path / "run"),
        synthetic_runs.build_record(app=held_out.app),
    ).add_tool_call("submit")
    assert run_script("train_sft.py", tmp_path / "run", model="./none", out=tmp_path / "sft") == 2
    assert "1 episodes of apps in the suite test" in capsys.readouterr().err

    task_lists = []
    monkeypatch.setattr(Teacher, "__init__", lambda _, __, tasks, ___: task_lists.append(tasks))
    for options in ({}, {"app": held_out.app}):
        assert run_script("train_grpo.py", model="./none", out=tmp_path / "grpo", **options) == 2
        assert "no such directory" in capsys.readouterr().err
    assert task_lists == [catalog.tasks(suite="train"), catalog.tasks([held_out.app])]


def test_sft_never_truncates(toy, tmp_path, capsys):
    run, script_options = toy.root / "teacher", {"model": toy.root / "base", "out": tmp_path}
    script_options |= {"min_reward": 0}
    tokenizer = weights.load(str(toy.model))[1]
    rows = map(json.loads, (toy.root / "sft" / "rows.jsonl").read_text().splitlines())
    lengths = [len(tokenizer.apply_chat_template(r["messages"], return_dict=False)) for r in rows]
    limit, fitting_count = min(lengths), lengths.count(min(lengths))
    assert run_script("train_sft.py", run, "--no-schemas", **script_options, max_length=limit) == 2
    assert f"{4 - fitting_count} of 4 rows exceed {limit} tokens" in capsys.readouterr().err
    assert (
        run_script(
            "train_sft.py", run, "--no-schemas", "--skip-long", **script_options, max_length=limit
        )
        == 0
    )
    assert read_metrics(tmp_path)[-1]["num_tokens"] == fitting_count * limit
    assert run_script("train_sft.py", run, **script_options) == 2
    assert "holds another run" in capsys.readouterr().err


def test_grpo_updates_weights_and_resumes_curriculum(toy, tmp_path, monkeypatch):
    script_options = {"model": toy.model, "out": tmp_path, "suite": toy.suite, "reward": "paper"}
    script_options |= {
        "prompt": tiny_models.TOY_EXAMPLE_DIRECTORY / "prompt.txt",
        "reply_tokens": 40,
        "max_steps": 3,
        "workers": 1,
    }
    script_options |= {"steps": 2, "groups": 1, "samples": 6, "batch": 3, "save_steps": 1}
    script_options |= {"lora": 4, "top_layers": 1, "rate": 0.01}
    original_call, batches = Rollouts.__call__, []

    def interrupt_second_call(self, prompts, trainer):
        batches.append(original_call(self, prompts, trainer))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return batches[-1]

    monkeypatch.setattr(Rollouts, "__call__", interrupt_second_call)
    assert run_script("train_grpo.py", **script_options) != 0 and not (tmp_path / "model").exists()
    assert run_script("train_grpo.py", **script_options) == 0
    first, interrupted, resumed = batches
    assert resumed["completion_ids"] == interrupted["completion_ids"]
    groups = [{(record.task, record.seed) for record in batch["record"]} for batch in batches]
    assert len(groups[0]) == 1 and groups[0] != groups[1] == groups[2]
    rewards = [[record.reward for record in batch["record"]] for batch in (first, resumed)]
    progress = serialization.load_model(CurriculumState, tmp_path / "curriculum.json")
    assert list(progress.by_task[TASK_ID]) == rewards[0] + rewards[1]
    logged = [entry["reward"] for entry in read_metrics(tmp_path)]
    assert logged == pytest.approx([sum(batch) / 6 for batch in rewards])

    before, after = (
        weights.load(str(directory))[0] for directory in (toy.model, tmp_path / "model")
    )
    assert all(".layers.1." in name for name, _ in after.named_parameters() if "lora" in name)
    row = first["prompt_ids"][0], first["completion_ids"][rewards[0].index(1)]
    assert sum(tiny_models.compute_logprobs(after, *row)) != sum(
        tiny_models.compute_logprobs(before, *row)
    )


def test_ungraded_episode_affects_no_weight_or_baseline(toy, rollouts, tmp_path):
    passed = next(rollout for rollout in rollouts if rollout.record.outcome == "pass")
    failed = next(rollout for rollout in rollouts if rollout.record.outcome == "fail")
    ungraded = Rollout(failed.record.model_copy(update={"outcome": "ungraded"}), failed.transcript)
    assert not any(build_rollout_columns([ungraded], 1)["env_mask"][0])

    def measure_logprob_gain(*group):
        """Return the change in the passed episode's logprob after one step on `group`."""
        model, tokenizer = training.load_trainable_model(str(toy.model), 0, 0, bf16=False)
        sizes = {"num_generations": 2, "per_device_train_batch_size": 2, "max_steps": 1}
        trainer = GRPOTrainer(
            model,
            replay_reward,
            GRPOConfig(tmp_path, learning_rate=1e-4, **sizes, **CPU_OPTIONS),
            datasets.Dataset.from_dict({"prompt": [""]}),
            processing_class=tokenizer,
            rollout_func=lambda *_: build_rollout_columns(group, tokenizer.eos_token_id),
        )
        row = sampled(*passed.transcript.contexts)
        before = torch.tensor(tiny_models.compute_logprobs(model, row.prompt, row.completion))
        trainer.train()
        after = torch.tensor(tiny_models.compute_logprobs(model, row.prompt, row.completion))
        return float((after - before) @ torch.tensor(row.mask).float())

    assert measure_logprob_gain(passed, failed) > 0
    assert measure_logprob_gain(passed, ungraded) == 0


def test_step_without_training_signal_raises():
    ungraded = synthetic_runs.build_record("ungraded", error="out of memory")
    overflowed = synthetic_runs.build_record("fail", stop_reason="context")
    with pytest.raises(CrashError, match="ungraded: out of memory"):
        require_training_signal([ungraded, ungraded])
    with pytest.raises(UserError, match="raise --context"):
        require_training_signal([overflowed, overflowed])
    require_training_signal([ungraded, synthetic_runs.build_record("fail")])


def test_shuffle_permutes_only_graded_rewards_within_groups(rollouts):
    records = [
        rollouts[0].record.model_copy(
            update={"group": n // 4, "reward": n, "outcome": "ungraded" if n == 1 else "fail"}
        )
        for n in range(8)
    ]
    shuffles = [
        replay_reward(shuffle_within_groups(records, random.Random(seed))) for seed in range(30)
    ]
    rewards_by_index = [{shuffle[index] for shuffle in shuffles} for index in range(8)]
    assert rewards_by_index == [{0, 2, 3}, {None}, {0, 2, 3}, {0, 2, 3}, *[{4, 5, 6, 7}] * 4]
    assert all(len(set(shuffle)) == 8 for shuffle in shuffles)


def test_grpo_trainer_runs_with_environment_factory(toy, tmp_path):
    factory = pickle.loads(pickle.dumps(Environments(Teacher("adaptive", toy.tasks), SETTINGS)))
    model, tokenizer = training.load_trainable_model(str(toy.model), 0, 0, bf16=False)
    sizes = {"num_generations": 8, "per_device_train_batch_size": 8, "max_completion_length": 90}
    trainer = GRPOTrainer(
        model,
        args=GRPOConfig(tmp_path, max_steps=1, logging_steps=1, **sizes, **CPU_OPTIONS),
        train_dataset=datasets.Dataset.from_list(factory.rows(1, PROMPT)),
        processing_class=tokenizer,
        environment_factory=factory,
    )
    trainer.train()
    outcomes = factory.teacher.progress.by_task[TASK_ID]
    assert len(outcomes) == 8 and 0 < sum(outcomes) < 8
    assert trainer.state.log_history[0]["reward"] == sum(outcomes) / 8
    trl_schemas = {tool.__name__: get_json_schema(tool)["function"] for tool in trainer.tools}
    for function in (tool["function"] for tool in get_tool_schemas()):
        trl_parameters, parameters = (
            trl_schemas.pop(function["name"])["parameters"],
            function["parameters"],
        )
        assert trl_parameters["properties"].keys() == parameters["properties"].keys()
        assert trl_parameters.get("required") == parameters.get("required")
    assert not trl_schemas


def test_documented_examples_run(toy, tmp_path, monkeypatch):
    """Each example trains for one step of two episodes, on the toy app."""
    budget = {"num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 90}
    config = GRPOConfig(tmp_path, max_steps=1, **budget, **CPU_OPTIONS)
    monkeypatch.setattr("trl.GRPOConfig", lambda *_, **__: config)
    monkeypatch.setattr("pd_gym.families.web.family.RepairFamily.get_system_prompt", lambda: PROMPT)
    namespace, episode_counts = {}, []
    for code in read_code_blocks("training.md", "python"):
        code = code.replace("runs/sft/model", str(toy.model)).replace('"train"', f'"{toy.suite}"')
        exec(code, namespace)
        episode_counts.append(len(namespace["teacher"].progress.by_task[TASK_ID]))
    assert episode_counts == [2, 4]


def test_environment_group_shares_task_and_ungraded_reward_is_none(toy):
    factory = Environments(Teacher("adaptive", catalog.tasks(["calculator"])), SETTINGS)
    first, second = factory(), factory()
    statement = first.reset(seed=7)
    assert first.edit(path="ops.js").startswith("error: edit: old")
    assert (first.submit(), first.view(), first.get_reward()) == (
        "Submitted.",
        EPISODE_ENDED_MESSAGE,
        0,
    )
    for task in factory.teacher.tasks:
        factory.teacher.observe(task, "pass" if task.statement == statement else "fail")
    assert second.reset(seed=7) == statement
    progress = factory.teacher.progress
    second._episode.finish(StopReason.FAULT)
    assert second.get_reward() is None and factory.teacher.progress == progress
