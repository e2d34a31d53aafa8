from dataclasses import replace
from pathlib import Path

import pytest

from tests.engine.jobs import finetune_config, source
from trainshed.engine.choices import Choices
from trainshed.engine.training_arguments import (
    Weights,
    learning_arguments,
    planned_steps,
    training_arguments,
    validation_row_limit,
)

CHOICES = Choices("cpu", "float32", threads=1, micro_batch=2, accumulation=2, checkpointing=False, padding_free=True)
BASE = Weights(Path("/base"))


def arguments_for(steps=300, validates=True, choices=CHOICES, start=BASE, reward=None, **changes):
    config = finetune_config(source(start.base, start.adapter), output_dir="/out", **changes)
    return training_arguments(config, start, reward, choices, steps, validates=validates)


def test_overrides_win_and_the_schedule_follows_the_steps():
    arguments = arguments_for(overrides={"lr_scheduler_type": "linear"})
    assert arguments["lr_scheduler_type"] == "linear"
    assert [arguments[name] for name in ("warmup_steps", "eval_steps", "save_steps")] == [10, 75, 75]
    assert arguments_for(steps=1)["warmup_steps"] == 0


@pytest.mark.parametrize("name", ["save_steps", "eval_steps"])
def test_a_users_interval_holds_for_saving_and_for_validating(name):
    arguments = arguments_for(overrides={name: 7})
    assert arguments["save_steps"] == arguments["eval_steps"] == 7


def test_no_validation_rows_means_no_validation():
    assert [name for name in arguments_for(validates=False) if "eval" in name] == []


@pytest.mark.parametrize(
    ("device", "number_type", "expected"),
    [("cpu", "float32", {"use_cpu"}), ("cpu", "bfloat16", {"use_cpu", "bf16"}), ("cuda", "float16", {"fp16"})],
)
def test_the_choices_set_the_device_and_the_number_type(device, number_type, expected):
    arguments = arguments_for(choices=replace(CHOICES, device=device, number_type=number_type))
    assert {name for name in ("use_cpu", "bf16", "fp16") if arguments[name]} == expected


@pytest.mark.parametrize(
    ("changes", "processes", "steps"),
    [
        ({}, 1, 26),
        ({}, 2, 13),
        ({"stage": "ppo"}, 1, 25),
        ({"parameters": {"epochs": 0.5, "gradient_accumulation_steps": 2}}, 1, 7),
        ({"overrides": {"max_steps": 3}}, 1, 3),
        ({"overrides": {"max_samples": 8}}, 1, 2),
    ],
)
def test_steps(changes, processes, steps):
    assert planned_steps(learning_arguments(finetune_config(**changes)), 101, processes) == steps


def test_a_continued_adapter_is_its_own_reference_where_the_stage_has_one():
    start = Weights(Path("/base"), Path("/earlier"))
    assert arguments_for(start=start, stage="dpo")["ref_model_adapters"] == "/earlier"
    assert "ref_model" not in arguments_for(start=start, stage="sft")
    assert "ref_model" not in arguments_for(start=start, stage="dpo", overrides={"pref_loss": "orpo"})
    assert "ref_model" not in arguments_for(stage="dpo")


def test_validation_grows_with_the_run_not_with_the_dataset():
    assert (validation_row_limit(40), validation_row_limit(40_000)) == (100, 2000)
