import math
from pathlib import Path

import pytest

from trainshed.jobfolder.checkpoint_scores import score_checkpoints, surplus
from trainshed.jobfolder.checkpoints import Checkpoint
from trainshed.jobfolder.points import Points
from trainshed.jobfolder.series import summarise
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import parse_spec

SCRIPT = {"kind": "training", "command": "true"}
FINETUNE = {"kind": "finetune", "model": "a/b", "dataset": "rows"}


def saved(*steps, problem=None, is_epoch=False, series="s"):
    return [Checkpoint(step, is_epoch, Path(f"{series}-{step}"), (), series, 1, step, problem) for step in steps]


def score(checkpoints, spec=SCRIPT, **metrics):
    """Each point is logged at the time of its step."""
    series = [
        summarise(name, "worker-0", "metrics_file", Points(list(points), list(points.values()), list(points)), None)
        for name, points in metrics.items()
    ]
    return score_checkpoints(checkpoints, series, parse_spec(spec))


def steps(checkpoints):
    return [each.step for each in checkpoints]


def test_validation_metrics_are_of_the_very_step_and_the_others_the_latest():
    scores = score(saved(10, 20, 30), loss={5: 3.0, 15: 2.0, 35: 1.0}, val_loss={9: 0.5, 15: 0.1, 30: 0.7})
    assert list(scores.metrics.values()) == [{"loss": 3, "val_loss": 0.5}, {"loss": 2}, {"loss": 2, "val_loss": 0.7}]
    assert (scores.best.step, scores.best_by) == (10, "val_loss")


def test_a_fine_tunes_save_after_an_interruption_borrows_no_score():
    assert score(saved(10, 11), FINETUNE, eval_loss={10: 0.5}).best.step == 10
    assert score(saved(10), FINETUNE, loss={10: 0.5}).best is None


def test_nan_and_a_torn_checkpoint_are_never_the_best_and_the_later_of_equals_is():
    checkpoints = saved(1, 2, 3, 4) + saved(5, problem="it is empty")
    assert score(checkpoints, val_loss={1: math.nan, 2: 0.5, 3: 0.5, 4: -math.inf, 5: 0.1}).best.step == 3
    assert score(checkpoints, val_loss={1: math.nan}).best is None


@pytest.mark.parametrize(
    ("best_by", "step"), [(None, 1), ("eval/acc", 2), ("min:val_accuracy", 3), ("max:iou", 3), ("max:mistyped", 1)]
)
def test_best_by(best_by, step):
    metrics = {"val_loss": {1: 1, 2: 2, 3: 3}, "val_accuracy": {1: 5, 2: 9, 3: 1}, "iou": {1: 1, 2: 2, 3: 3}}
    assert score(saved(1, 2, 3), SCRIPT | {"best_by": best_by}, **metrics).best.step == step


def test_a_metric_without_a_direction_is_refused_and_test_rows_choose_nothing():
    with pytest.raises(InvalidInput, match="Write min:iou or max:iou"):
        parse_spec(SCRIPT | {"best_by": "iou"})
    assert score(saved(1, 2), test_loss={1: 1, 2: 2}).best is None


def test_a_checkpoint_of_an_epoch_gets_what_was_logged_by_its_time():
    first, second = (Checkpoint(n, True, Path(str(n)), (), "s", 1, 100 * n, None) for n in (1, 2))
    scores = score([first, second], loss={2: 9.0, 100: 2.0, 200: 1.0}, val_loss={1: 0.3, 2: 0.4})
    assert scores.metrics == {first: {"loss": 2, "val_loss": 0.3}, second: {"loss": 1, "val_loss": 0.4}}


def test_the_last_of_each_series_and_the_best_step_stay_and_a_torn_one_does_not_count():
    checkpoints = saved(1, 2, 3, 4) + saved(5, problem="it is empty") + saved(1, 2, 3, series="other")
    removed = surplus(checkpoints, score(checkpoints, val_loss={1: 2, 2: 1, 3: 3, 4: 4}), 1, None)
    assert [(each.series, each.step) for each in removed] == [("s", 1), ("s", 3), ("other", 1)]


def test_a_running_job_keeps_a_checkpoint_until_its_score_can_have_come():
    checkpoints = saved(10, 20, 30, 40)
    scores = score(checkpoints, val_loss={10: 2, 20: 1})
    assert [steps(surplus(checkpoints, scores, 1, now)) for now in (41, 1000, None)] == [[10], [10, 30], [10, 30]]


@pytest.mark.parametrize(
    ("best_by", "numbers", "points"),
    [
        ("max:iou", (10, 20, 30), {10: 0.9}),
        ("max:iou", (10, 20, 30), {0: 0.1, 9: 0.9}),
        ("val_accuracy", (1, 2), {1: 0.9}),
    ],
)
def test_a_checkpoint_that_is_not_scored_yet_does_not_displace_the_one_that_was(best_by, numbers, points):
    checkpoints = saved(*numbers)
    scores = score(checkpoints, SCRIPT | {"best_by": best_by}, **{best_by.removeprefix("max:"): points})
    assert scores.best is checkpoints[0]
    assert surplus(checkpoints, scores, 1, numbers[-1]) == []


def test_the_last_score_of_a_script_that_counts_from_0_is_that_of_its_last_checkpoint():
    assert score(saved(1, 2, 3), val_loss={0: 3, 1: 2, 2: 1}).best.step == 3


def test_another_metric_is_no_reason_not_to_wait_for_the_one_that_was_asked_for():
    checkpoints = saved(10, 20, 30)
    scores = score(checkpoints, SCRIPT | {"best_by": "val_accuracy"}, loss={10: 3, 20: 2, 30: 1})
    assert [steps(surplus(checkpoints, scores, 1, now)) for now in (31, 1000)] == [[], [10, 20]]
