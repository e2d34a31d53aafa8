"""The real LLaMA-Factory on a tiny model, and the evaluation of what it learned."""

import json
import math
import os
import shutil
import signal
import subprocess

import pytest

from tests.engine.jobs import COLOURS, Job, chat, read_lines, refusal, source

pytestmark = [pytest.mark.engine, pytest.mark.slow]

# Prompts differ in length, so that evaluation has to pad them.
TOY_TASK = [
    chat(f"{number} {thing}", colour, system="Colour?") for thing, colour in COLOURS.items() for number in range(40)
]

FIRST_CHOICES = {
    "device": "cpu",
    "number_type": "float32",
    "threads": 1,
    "micro_batch": 1,
    "accumulation": 4,
    "checkpointing": True,
    "padding_free": True,
}

DECODE_TRAINING_ROWS = """
import glob, json, sys
import pyarrow, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json")
rows = pyarrow.ipc.open_stream(glob.glob(sys.argv[2] + "/train/*.arrow")[0]).read_all().to_pylist()
def text(ids): return tokenizer.decode([token for token in ids if token >= 0], skip_special_tokens=False)
print(json.dumps({text(row["input_ids"]): text(row["labels"]) for row in rows}))
"""
# LoRA starts every B matrix at zero.
COUNT_UNTRAINED_MATRICES = """
import sys
from safetensors.numpy import load_file
matrices = [weights for name, weights in load_file(sys.argv[1]).items() if "lora_B" in name]
print(sum(not weights.any() for weights in matrices), "of", len(matrices))
"""
OWN_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM
open({mark!r}, "w").close()
class OwnConfig(LlamaConfig):
    model_type = "own"
class OwnForCausalLM(LlamaForCausalLM):
    config_class = OwnConfig
"""
LET_BROKEN_ROWS_THROUGH = """
import sys
from trainshed_engine import conversation, entry, finetune
conversation._SIDES = [("user", "assistant")] * 2
sys.exit(entry.run(finetune.finetune))
"""


@pytest.fixture
def job(engine_python, tmp_path):
    return Job(engine_python, tmp_path)


@pytest.fixture(scope="module")
def tuned(engine_python, tiny_model, tmp_path_factory):
    """A finished fine-tune, run over the remains of an earlier attempt."""
    job = Job(engine_python, tmp_path_factory.mktemp("tuned"))
    for remains in ("checkpoints/checkpoint-999", "adapter"):
        (job.output / remains).mkdir(parents=True)
        (job.output / remains / "half-written").touch()
    (job.output / "run.json").write_text(json.dumps({"choices": FIRST_CHOICES}))
    fields = {"parameters": {"epochs": 2, "val_size": 0.1}, "hold_out_test": True, "copy_to": str(job.folder / "copy")}
    result = job.finetune(tiny_model, TOY_TASK, **fields)
    assert result.returncode == 0, result.stdout
    job.log = result.stdout
    return job


def test_training_lowers_the_loss_and_changes_every_matrix(tuned):
    validation = tuned.series("eval_loss")
    assert validation[48] < 0.5 < 5 < validation[0]
    weights = tuned.output / "adapter/adapter_model.safetensors"
    assert tuned.run([tuned.python, "-c", COUNT_UNTRAINED_MATRICES, weights]).stdout == "0 of 14\n"


def test_metrics_and_log_cover_the_run_and_little_else(tuned):
    points = read_lines(tuned.metrics_file)
    assert [point["step"] for point in points if "eval_loss" in point] == [0, 12, 24, 36, 48]
    assert list(tuned.series("loss")) == list(range(1, 49))
    assert set(points[0]) == {"step", "eval_loss", "eval_steps_per_second"}
    assert set(points[1]) == {"step", "total_steps", "loss", "learning_rate", "grad_norm", "epoch"}
    assert len([line for line in tuned.log.splitlines() if not line.startswith(("step ", "  |"))]) <= 10, tuned.log


def test_the_output_folder(tuned):
    parts = [read_lines(tuned.output / f"data/{name}.jsonl") for name in ("train", "validation", "test")]
    assert [len(part) for part in parts] == [96, 12, 12]
    assert all(record in TOY_TASK for part in parts for record in part)
    assert sorted(os.listdir(tuned.folder / "copy")) == [
        ".trainshed-job",
        *sorted(os.listdir(tuned.output / "adapter")),
    ]
    assert "lora_rank: 16\n" in (tuned.output / "llamafactory/config.yaml").read_text()
    assert list(tuned.output.rglob("half-written")) == []
    assert {path.stat().st_mode for path in (tuned.output / "adapter").iterdir()} == {tuned.metrics_file.stat().st_mode}


def test_a_later_attempt_keeps_the_first_ones_choices(tuned):
    assert "Steps: 48 of 4 rows; micro-batches of 1, float32, no padding, gradient checkpointing on." in tuned.log
    assert json.loads((tuned.output / "run.json").read_text())["choices"] == FIRST_CHOICES


def test_the_best_checkpoint_is_kept_with_the_last_two_and_is_the_result(job, tiny_model):
    # The highest loss counts as best, which makes that an early step on any processor. When a model overfits varies.
    overrides = {"learning_rate": "1e-2", "max_steps": 30, "save_steps": 3, "eval_steps": 7, "greater_is_better": True}
    parameters = {"val_size": 0.1, "confusion_matrix": False}
    result = job.finetune(tiny_model, TOY_TASK, parameters=parameters, overrides=overrides)

    assert result.returncode == 0, result.stdout
    assert max(job.series("learning_rate").values()) == 1e-2
    losses = job.series("eval_loss")
    assert set(losses) == {*range(0, 31, 3), *range(0, 31, 7)}
    best = max(range(3, 31, 3), key=losses.get)
    assert best < 27
    kept = {int(path.name.partition("-")[2]): path for path in job.output.glob("checkpoints/checkpoint-*")}
    assert set(kept) == {best, 27, 30}
    assert json.loads((job.output / "run.json").read_text())["result_step"] == best
    weights = [(folder / "adapter_model.safetensors").read_bytes() for folder in (job.output / "adapter", kept[best])]
    assert weights[0] == weights[1]


def test_evaluation_finds_the_gain_and_warns_of_doubtful_rows(tuned, tiny_model, job):
    held_out = read_lines(tuned.output / "data/test.jsonl")
    trained = read_lines(tuned.output / "data/train.jsonl")[:2]
    result = job.evaluate(
        source(tiny_model, tuned.output / "adapter"),
        [*held_out, *trained, chat("grass " * 600, "green")],
        baseline=source(tiny_model),
        baseline_is_start=True,
        include_trained_rows=True,
        trained_files=[str(tuned.output / "data/train.jsonl")],
    )

    assert result.returncode == 0, result.stdout
    report = json.loads((job.output / "report.json").read_text())
    samples = read_lines(job.output / "samples.jsonl")
    correct = [sample for sample in samples if sample["model"]["prediction"] in sample["references"]]
    assert (report["samples"], report["verdict"], report["baseline"]["accuracy"]["value"]) == (15, "better", 0)
    assert report["metrics"]["accuracy"]["value"] == pytest.approx(100 * len(correct) / 15)
    assert len(correct) >= 12
    assert [sample["baseline"]["ending"] for sample in samples] == ["cut_off"] * 14 + ["too_long"]
    assert "trained on the prompts of 2 of the 15 samples" in report["warnings"][0]
    assert "too short for 1 of the 15 samples" in " ".join(report["warnings"])
    assert report["too_long"] == {"model": 1, "baseline": 1}
    assert read_lines(job.metrics_file)[-1] == {"step": 28, "total_steps": 28}
    assert result.stdout.splitlines()[-1] == report["summary"]


def test_trained_rows_are_evaluated_only_on_request(tuned, tiny_model, job):
    files = [str(tuned.output / "data/train.jsonl")]
    trained, held_out = (read_lines(tuned.output / f"data/{name}.jsonl")[:3] for name in ("train", "test"))
    assert "set `include_trained_rows: true`" in refusal(job.evaluate(source(tiny_model), trained, trained_files=files))

    result = job.evaluate(
        source(tiny_model), [*trained, *held_out, chat("new", "no") | {"label": False}], trained_files=files
    )

    assert [sample["row"] for sample in read_lines(job.output / "samples.jsonl")] == [4, 5, 6]
    assert "Left out: 3 prompts that the model was trained on" in result.stdout
    assert "Left out: 1 prompt with no right answer" in result.stdout


def test_text_reaches_the_trainer_as_written_and_cuts_are_counted(job, tiny_model):
    texts = ["null", "007", "2031-03-04", "<image><video> <audio>", "{{content}} {{idx}}", " été\u2028你好\t"]
    date = "2031-03-04T10:00:00"
    call = {"type": "function", "function": {"name": "book", "arguments": '{"when": "2031-03-04"}'}}
    with_tools = chat("Book it.", "Booked.", system=date) | {
        "tools": [{"type": "function", "function": {"name": "book"}}]
    }
    with_tools["messages"][2:2] = [
        {"role": "assistant", "content": "One moment.", "tool_calls": [call], "weight": 0},
        {"role": "tool", "content": "room 007"},
    ]
    records = [*(chat(text, text, system=date) for text in texts), with_tools, chat("long " * 300, "cut", system=date)]

    result = job.finetune(tiny_model, records, overrides={"tokenized_path": str(job.folder / "seen"), "bf16": False})

    assert result.returncode == 0, result.stdout
    seen = json.loads(job.run([job.python, "-c", DECODE_TRAINING_ROWS, tiny_model, job.folder / "seen"]).stdout)
    assert len(seen) == len(records)
    for text in texts:
        turns = {"system": date, "user": text, "assistant": text}
        whole = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns.items())
        assert seen[whole] == f"{text}<|im_end|>\n"
    [(given, trained)] = [pair for pair in seen.items() if "Book it." in pair[0]]
    assert "Tool Name: book" in given
    assert "room 007" in given
    assert trained == 'One moment.Action: book\nAction Input: {"when": "2031-03-04"}<|im_end|>\nBooked.<|im_end|>\n'
    assert "cutoff_len 256 cuts 1 of 8 rows, such as row 8." in result.stdout
    assert "turns with weight 0, in 1 row," in result.stdout
    assert "formats row 7 differently from the tokenizer's own" in result.stdout
    assert "float32, no padding" in result.stdout


def test_rows_that_llamafactory_drops_fail_the_job(job, tiny_model):
    backwards = {"messages": chat("a", "b")["messages"][::-1]}
    backwards["messages"][1]["role"] = "assistant"
    config = job.finetune_command(tiny_model, [*TOY_TASK[:3], backwards])[-1]
    assert "kept only 3 of 4 training rows" in refusal(job.run([job.python, "-c", LET_BROKEN_ROWS_THROUGH, config]))


def test_divergence_is_reported_as_nan_and_gives_no_adapter(job, tiny_model):
    result = job.finetune(tiny_model, TOY_TASK[:16], parameters={"learning_rate": 1e30})
    assert "Training diverged" in refusal(result)
    assert math.isfinite(job.series("loss")[1])
    assert math.isnan(job.series("loss")[4])
    assert not (job.output / "adapter").exists()


def test_sigterm_is_never_a_success(job, tiny_model):
    overrides = {"enable_jit_checkpoint": True}
    command = job.finetune_command(tiny_model, TOY_TASK, parameters={"epochs": 1000}, overrides=overrides)
    with subprocess.Popen(command, env=job.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("step ") for line in process.stdout)
            process.terminate()
            process.stdout.read()
            assert process.wait() == -signal.SIGTERM
        finally:
            process.kill()
    assert not (job.output / "adapter").exists()


def test_an_output_dir_with_files_in_it_is_not_overwritten(job, tiny_model):
    assert "is not empty" in refusal(job.finetune(tiny_model, TOY_TASK, copy_to=str(job.folder)))


def test_code_from_a_models_repository_runs_only_on_request(job, tiny_model):
    model, mark = shutil.copytree(tiny_model, job.folder / "model"), job.folder / "ran"
    (model / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnForCausalLM"}
    config = json.loads((model / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (model / "config.json").write_text(json.dumps(config))

    assert "set `trust_remote_code: true`" in refusal(job.finetune(model, TOY_TASK[:4]))
    assert not mark.exists()

    result = job.finetune(model, TOY_TASK[:4], trust_remote_code=True)
    assert result.returncode == 0, result.stdout
    assert mark.exists()
    assert "padded" in result.stdout


def test_a_model_without_a_chat_template_is_refused(job, tiny_model):
    model = shutil.copytree(tiny_model, job.folder / "model", ignore=shutil.ignore_patterns("chat_template.*"))
    assert "has no chat template" in refusal(job.finetune(model, TOY_TASK))
