"""Metrics and progress in printed lines. The lines are model-written, in the forms that well-known scripts use."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import eventually
from tests.watching.replica import Replica
from trainshed.jobfolder.progress import read_progress
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import parse_spec

REPORTS = {
    "step 10 loss=0.5": (10, {"loss": 0.5}),
    "| loss 8.88 |": (1, {"loss": 8.88}),
    "loss: 0.25": (1, {"loss": 0.25}),
    "| epoch   1 |   200/ 2983 batches | lr 20.00 | ms/batch 11.5 | loss  7.63 | ppl  2063.41": (
        200,
        {"lr": 20, "ms/batch": 11.5, "loss": 7.63, "ppl": 2063.41},
    ),
    "| end of epoch   2 | time: 40.1s | valid loss  5.54 | valid ppl   254.7": (
        2,
        {"valid_loss": 5.54, "valid_ppl": 254.7},
    ),
    "Train Epoch: 1 [640/60000 (1%)]\tLoss: 1.25": (640, {"loss": 1.25}),
    "Test set: Average loss: 0.04, Accuracy: 9800/10000 (98%)": (1, {"test_average_loss": 0.04, "test_accuracy": 0.98}),
    "Epoch [1/5], Step [100/600], Loss: 0.41": (100, {"loss": 0.41}),
    "Epoch 3, loss 0.5, val_acc 91.5%": (3, {"loss": 0.5, "val_acc": 91.5}),
    "Epoch: [0][ 11/5005]\tLoss 6.9e+00 (7.0e+00)\tAcc@1   0.39 (  0.1)": (11, {"loss": 6.9, "acc@1": 0.39}),
    "step 250: train loss 2.1, val loss 2.2": (250, {"train_loss": 2.1, "val_loss": 2.2}),
    "iter 30: loss 3.1, time 31.2ms, mfu 3.5%": (30, {"loss": 3.1, "mfu": 3.5}),
    "loss: 2.29  [ 6464/60000]": (6464, {"loss": 2.29}),
    " iteration 10/ 1000 | learning rate: 1.5E-05 | lm loss: 1.07E+01 |": (
        10,
        {"learning_rate": 1.5e-5, "lm_loss": 10.7},
    ),
    "2026-01-05 10:00:00,123 - INFO - train.py:45 - [rank 0] step=1,000 loss=-0.5": (1000, {"loss": -0.5}),
    "10:00:01.5 | INFO | __main__:train:45 - step 7, loss 1": (7, {"loss": 1}),
    "\x1b[31mstep:  4  \x1b[32mloss:  8.1\x1b[39m  memory: 7.5GiB  tps: 12,345": (4, {"loss": 8.1, "tps": 12345}),
    '{"step": 3, "loss": 0.1, "lr": 1e-05}': (3, {"loss": 0.1, "lr": 1e-5}),
    "step 5 loss tensor(0.75, grad_fn=<NllLossBackward0>)": (5, {"loss": 0.75}),
    "step=9 throughput=120.5": (9, {"throughput": 120.5}),
    "[eval] step 20 loss 0.7": (20, {"eval_loss": 0.7}),
    "step 3 batch_size=8 loss=0.5": (3, {"batch_size": 8, "loss": 0.5}),
    "epoch: 1 step: 1875, loss is 0.0125": (1875, {"loss": 0.0125}),
    "step 2 loss inf": (2, {"loss": math.inf}),
}
OTHER_LINES = """\
The loss was 0.5 after the first hour
At step 5, loss is 0.5 or so
We stop early if loss < 0.01 or when step 100 is reached
Step 3/7 : RUN pip install torch==2.1
step 2 failed with code 5
Saving checkpoint at step 500
Resuming from epoch 3, best loss 0.31 so far in the last run
Namespace(lr=0.1, loss=1, step=5)
Config(step=0, loss=1.0)
{'lr': 0.1, 'loss_weight': 0.5, 'step': 10, 'epochs': 3}
lr=0.1 momentum=0.9 seed=1 step=10 aux_loss=0.5
step=10 amp=True aux_loss=0.5
python train.py --step 10 --loss 0.5
loss_scale=1024
{'loss': [0.7, 0.6], 'val_loss': [0.8, 0.7]}
z_loss=0.0001,
  "aux_loss": 0.5
    loss = 0.5
[rank0]:     loss = 0.5
loss = 0.5 * (a + b)
  File "train.py", line 10, in step
ValueError: step 10 loss=0.5 is out of range
UserWarning: loss 0.5 at step 3
  Total optimization steps = 1,000
  Num Epochs = 3
packet loss 0.5.1
Downloading: 45%|####5     | 4.50M/10.0M [00:01<00:01, 4.1MB/s]
model.safetensors: 100%|##########| 269/269 [00:03<00:00, 88B/s]
Fetching 4 files: 100%|##########| 4/4 [00:01<00:00,  2.5it/s]
Loading checkpoint shards:  50%|#####     | 1/2 [00:01<00:01,  1.2s/it]
Map: 100%|##########| 100/100 [00:00<00:00, 900.1 examples/s]
""".splitlines()


def bar(number, total, title="", postfix="", left="00:30"):
    return f"\r{title}{number * 100 // total:3}%|###   | {number}/{total} [00:01<{left},  9.5it/s{postfix}]"


@pytest.mark.parametrize("line", REPORTS)
def test_a_report_gives_its_values_and_no_others(replica, line):
    step, values = REPORTS[line]
    assert replica().end(line).points == {name: {step: value} for name, value in values.items()}


@pytest.mark.parametrize("line", OTHER_LINES)
def test_prose_code_settings_and_downloads_are_neither_metrics_nor_progress(replica, line):
    ended = replica().end(line)
    assert (ended.points, ended.progress) == ({}, None)


@pytest.mark.parametrize(
    ("form", "steps", "progress"),
    [
        ("Epoch [{e}/3], Step [{i}/10], Loss: 1\n", [5, 10, 15, 20], (20, 30)),
        ("epoch {e}/3 step {g}/30 loss 1\n", [5, 10, 15, 20], (20, 30)),
        ("epoch {e} batch {i} loss 1\n", [5, 10, 15, 20], (20, None)),
        ("step {g}/30 loss 1\nstep {g}/30 loss 1\n", [5, 10, 15, 20], (20, 30)),
        ("Epoch {e}/3\nstep {i}/10 loss 1\n", [5, 10, 15, 20], (20, 30)),
        ("Epoch {e}/3 loss 1\n", [1, 2], (2, 3)),
        ("loss=1\n", [1, 2, 3, 4], None),
        ("\rEpoch {e}/3:  50%|#| {i}/10 [00:01<00:01, 2.0it/s, loss=1]", [5, 10, 15, 20], (20, 30)),
        ("\r 50%|#| {i}/10 [00:01<00:01, 2.0it/s, loss=1]", [5, 10, 15, 20], (20, None)),
        ("\rEpoch {z}:  50%|#| {i}/10 [00:01<00:01, 2.0it/s, v_num=0, loss=1]", [5, 10, 15, 20], (20, None)),
        ("\r{g}it [00:01, 2.0it/s, loss=1]", [5, 10, 15, 20], (20, None)),
        ("\r 50%|#| {g}/30 [00:01<00:01, 2.0it/s]step {g} loss 1\n", [5, 10, 15, 20], (20, 30)),
        (
            "\r  0%| | {z}/3 [00:01<?, ?it/s]\n\r 50%|#| {i}/10 [00:01<00:01, 2.0it/s, loss=1]\x1b[A",
            [5, 10, 15, 20],
            (1, 3),
        ),
    ],
)
def test_steps_run_on_over_epochs(replica, form, steps, progress):
    ended = replica().end("".join(form.format(e=z + 1, z=z, i=i, g=10 * z + i) for z in (0, 1) for i in (5, 10)))
    assert (ended.points, ended.progress) == ({"loss": dict.fromkeys(steps, 1)}, progress)


def test_keras_in_its_three_forms_but_not_its_evaluate(replica):
    ended = replica().end(
        "Epoch 2/4\n\r\x1b[1m 1/10\x1b[0m \x1b[32m━━\x1b[37m━━━\x1b[0m \x1b[1m3s\x1b[0m 1s/step - loss: 0.9\b\b\b\r"
        "10/10 [======] - 1s 5ms/step - loss: 0.8 - val_loss: 0.7\n"
        "Epoch 3/4\n10/10 - 1s - 5ms/step - loss: 0.6 - val_loss: 0.5\n"
        "2/2 - 0s - 5ms/step - loss: 9.0\n"
    )
    assert ended.points == {"loss": {11: 0.9, 20: 0.8, 30: 0.6}, "val_loss": {20: 0.7, 30: 0.5}}
    assert ended.progress == (30, 40)


def test_a_validation_in_a_postfix_counts_once_and_its_bar_is_no_progress(replica):
    postfix = ", v_num=0, loss={}, val_loss=3"
    ended = replica().end(
        bar(10, 10, "Epoch 0: ", postfix.format(2))
        + bar(5, 10, "Epoch 1: ", postfix.format(1))
        + bar(2, 4, "Validation DataLoader 0: ")
        + bar(1, 7)
    )
    assert (ended.points, ended.progress) == ({"loss": {10: 2, 15: 1}, "val_loss": {10: 3}}, (15, None))


def test_a_bar_shows_with_its_time_left_before_its_line_ends(replica):
    running = replica()
    running.recorder.job_output(bar(3, 8, left="1:02:03").encode())
    eventually(lambda: running.recorder.collect_metrics() or running.progress)
    assert read_progress([running.files]).model_dump() == {"step": 3, "total_steps": 8, "seconds_left": 3723}


def test_the_metrics_file_wins_for_what_it_reports_under_any_name(replica):
    running = replica()
    running.files.metrics_inbox.write_text('{"step": 1, "eval/loss": 0.123456}\n')
    metrics = running.end("step 1 val_loss=0.12 acc=0.9\n").metrics
    assert [(each.name, each.source, each.values) for each in metrics.series] == [
        ("eval/loss", "metrics_file", [0.123456]),
        ("acc", "printed", [0.9]),
    ]


def test_series_are_bounded_and_secrets_stay_masked(replica):
    lines = ["step 1 loss=1 hunter2=5", *(f"step 1 loss=1 m{number}=1" for number in range(1500))]
    ended = replica(secrets=["hunter2"]).end("\n".join(lines))
    assert len(ended.points) == 1000
    assert "limit of 1,000 series" in ended.metrics.warnings[0]
    assert b"hunter2" not in ended.files.found_points.read_bytes()


def test_a_flood_is_skipped_with_a_warning_and_its_end_is_kept(replica, monkeypatch):
    monkeypatch.setattr("trainshed.agent.metrics.output._MAX_BACKLOG_BYTES", 1000)
    running = replica()
    for step in range(1000):
        running.recorder.job_output(b"step %d loss=1\n" % step)
    assert list(running.end().points["loss"]) == list(range(988, 1000))
    assert "faster than it could be searched" in running.metrics.warnings[0]


def test_a_flood_of_other_output_costs_no_loss(replica, monkeypatch):
    monkeypatch.setattr("trainshed.agent.metrics.output._MAX_BACKLOG_BYTES", 1000)
    running = replica()
    for piece in (b"step 1 lo", b"ss=2\n", *[b"0123456789\n" * 50] * 100):
        running.recorder.job_output(piece)
    assert running.end().points == {"loss": {1: 2}}


PIECES = [*"0123456789/:=|[],. \r\n-", "9" * 400, "step ", "Epoch ", "loss", "val_", "nan", "{'", "'epoch'", bar(1, 2)]


@given(st.lists(st.sampled_from([*PIECES, *REPORTS]), max_size=30))
def test_no_output_breaks_the_search(tmp_path_factory, pieces):
    ended = Replica(tmp_path_factory.mktemp("any"), patterns=[r"(?P<step>\d+)/(?P<x>\S+)"]).end("".join(pieces))
    assert all(series.steps == sorted(set(series.steps)) for series in ended.metrics.series)


def test_patterns_read_other_forms_and_take_their_lines_from_the_usual_reading(replica):
    patterns = [r"^#(?P<step>\d+) of (?P<total_steps>\d+)", r"<(?P<name>\w+)> (?P<value>\S+)", r"代价(?P<loss>\S+)"]
    ended = replica(patterns=patterns).end("#4 of 9 <a> 1 <b> 2 step 7 acc=1\n代价0.5\n<c> many\n")
    assert (ended.points, ended.progress) == ({"a": {4: 1}, "b": {4: 2}, "loss": {4: 0.5}}, (4, 9))
    assert "something other than a number for 'c'" in ended.metrics.warnings[0]


def test_a_pattern_that_would_never_end_is_dropped_and_the_others_carry_on(replica):
    ended = replica(patterns=[r"(?P<x>(a+)+)b", r"cost (?P<loss>\d)"]).end(f"{'a' * 100} cost 1\n" * 2)
    assert ended.points == {"loss": {1: 1, 2: 1}}
    assert "(?P<x>(a+)+)b took too long" in ended.metrics.warnings[0]


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("(?P<loss>", "not a regular expression"),
        (r"loss (\d+)", "no named group"),
        (r"(?P<name>\w+)", "`name` and `value`"),
        ("(?P<a>x{99999999999999999999})", "not a regular expression"),
        ("(?P<a>x)" + "x" * 500, "The most is 500"),
    ],
)
def test_a_bad_pattern_is_refused_at_submission(pattern, problem):
    with pytest.raises(InvalidInput, match=problem) as caught:
        parse_spec({"kind": "training", "command": "true", "metric_patterns": pattern})
    assert caught.value.field.startswith("metric_patterns")
