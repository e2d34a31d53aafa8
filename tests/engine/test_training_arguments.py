from types import SimpleNamespace

import pytest

from tests.engine.jobs import PARAMETERS
from trainshed.engine.split import Split
from trainshed.engine.training_arguments import training_arguments, validation_row_limit


def arguments_for(train_rows=1000, validation_rows=10, device="cpu", number_type="float32", **overrides):
    config = {"model": "a/b", "output_dir": "/out", "stage": "sft", "method": "lora", "seed": 1}
    split = Split([None] * train_rows, [None] * validation_rows, [])
    hardware = SimpleNamespace(device=device, number_type=number_type)
    return training_arguments(config | {"parameters": PARAMETERS, "overrides": overrides}, split, hardware)


def test_overrides_win_and_the_schedule_follows_them():
    arguments = arguments_for(max_steps=300, lr_scheduler_type="linear")
    assert arguments["lr_scheduler_type"] == "linear"
    assert [arguments[name] for name in ("warmup_steps", "eval_steps", "save_steps")] == [10, 75, 75]


def test_a_one_step_run_has_no_warm_up_to_waste_it():
    assert arguments_for(train_rows=2)["warmup_steps"] == 0


def test_no_validation_rows_means_no_validation():
    assert [name for name in arguments_for(validation_rows=0) if "eval" in name] == []


@pytest.mark.parametrize(
    ("device", "number_type", "expected"),
    [
        ("cpu", "float32", {"use_cpu", "disable_gradient_checkpointing"}),
        ("cpu", "bfloat16", {"use_cpu", "disable_gradient_checkpointing", "bf16"}),
        ("cuda", "float16", {"fp16"}),
    ],
)
def test_the_hardware_sets_the_number_type(device, number_type, expected):
    arguments = arguments_for(device=device, number_type=number_type)
    assert {
        name for name in ("use_cpu", "disable_gradient_checkpointing", "bf16", "fp16") if arguments[name]
    } == expected


def test_a_users_number_type_replaces_ours():
    assert "bf16" not in arguments_for(device="cuda", number_type="bfloat16", fp16=True)


def test_validation_grows_with_the_run_not_with_the_dataset():
    assert validation_row_limit(arguments_for(max_steps=10), 1_000_000) == 100
    assert validation_row_limit(arguments_for(max_steps=10_000), 1_000_000) == 2000
