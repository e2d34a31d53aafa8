"""How a run is fitted to its memory. benchmarks/finetune_memory.py compares the estimate with measured peaks."""

from dataclasses import replace

import pytest

from tests.engine.jobs import finetune_config
from trainshed.engine.errors import JobError
from trainshed.engine.findings import Findings, plan_run
from trainshed.engine.hardware import Hardware
from trainshed.engine.memory import RowSize
from trainshed.engine.model_shape import check_model_kind, read_shape

GIB = 2**30
# The published shape of Llama 3 8B.
LLAMA_8B = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
}
SIZES = [RowSize(width=1000, own=1000, trained=300)] * 50


def plan(gib, model=LLAMA_8B, parameters=None, **changes):
    findings = Findings("a/b", 1000, 0, 0)
    config = finetune_config(parameters={"batch_size": 8, **(parameters or {})}, **changes)
    choices = plan_run(findings, config, Hardware("cuda", "bfloat16", 1, "a GPU", gib * GIB), read_shape(model), SIZES)
    return choices, findings


def test_parameters_are_counted_from_the_shape():
    assert read_shape(LLAMA_8B).parameters == pytest.approx(8.03e9, rel=0.001)


def test_less_memory_first_splits_the_batch_and_only_then_recomputes():
    choices = [plan(gib)[0] for gib in (140, 64, 48, 32, 22)]
    assert {each.micro_batch * each.accumulation for each in choices} == {8}
    assert [each.checkpointing for each in choices] == [False] * 4 + [True]
    assert [each.micro_batch for each in choices[:4]] == [8, 4, 2, 1]


@pytest.mark.parametrize(
    "own",
    [
        {"parameters": {"gradient_accumulation_steps": 1}},
        {"overrides": {"per_device_train_batch_size": 8}},
        {"stage": "kto"},
    ],
)
def test_a_batch_that_must_stay_whole_is_recomputed_instead(own):
    choices, _ = plan(48, **own)
    assert (choices.micro_batch, choices.checkpointing) == (8, True)


def test_a_users_own_settings_win():
    assert plan(140, overrides={"disable_gradient_checkpointing": False})[0].checkpointing
    assert not plan(22, overrides={"disable_gradient_checkpointing": True})[0].checkpointing
    assert plan(140, overrides={"fp16": True})[0].number_type == "float16"
    assert plan(140)[0].padding_free
    assert not plan(140, parameters={"padding_free": False})[0].padding_free
    assert not plan(140, overrides={"flash_attn": "fa2"})[0].padding_free


def test_rows_wider_than_a_sliding_window_are_padded():
    assert not plan(140, LLAMA_8B | {"model_type": "mistral", "sliding_window": 512})[0].padding_free
    assert plan(140, LLAMA_8B | {"model_type": "qwen2", "sliding_window": 512, "use_sliding_window": False})[
        0
    ].padding_free


def test_a_run_that_cannot_fit_is_refused_with_changes_that_do_fit():
    with pytest.raises(JobError, match=r"needs about 1\d\d\.\d GiB of GPU memory and has 16.0 GiB") as refused:
        plan(16, method="full")
    assert "use method: qlora" in str(refused.value)
    assert "method: lora" not in str(refused.value)
    assert plan(16, method="qlora")[1].warnings == []


@pytest.mark.parametrize(
    "doubt", [{"overrides": {"deepspeed": "zero3.json"}}, {"model": LLAMA_8B | {"model_type": "new"}}]
)
def test_a_doubtful_estimate_only_warns(doubt):
    assert "may not fit" in plan(16, method="full", **doubt)[1].warnings[0]


def test_a_model_of_unknown_shape_gets_no_estimate():
    choices, findings = plan(16, {"hidden_size": "wide"})
    assert (findings.memory_bytes, choices.padding_free, choices.checkpointing) == (None, False, True)


def test_a_processor_gets_no_larger_micro_batch_than_it_gains_from():
    small = replace(read_shape(LLAMA_8B), layers=1, vocabulary=1000)
    config, cpu = finetune_config(parameters={"batch_size": 8}), Hardware("cpu", "float32", 1, "the CPU", 512 * GIB)
    assert plan_run(Findings("a/b", 1000, 0, 0), config, cpu, small, SIZES).micro_batch == 4


@pytest.mark.parametrize("config", [{"architectures": ["BertForMaskedLM"]}, {"is_encoder_decoder": True}])
def test_only_decoders_are_tuned(config):
    with pytest.raises(JobError, match="only models that continue text"):
        check_model_kind("a/b", config)
