"""After a resume there is one line, with the true steps."""

import pytest

from tests.watching.replica import Replica


def attempt(root, number, printed, resumed_step=None):
    replica = Replica(root, number, counts_file=str(root / "counts.json"))
    if resumed_step is not None:
        replica.folder.resumed_step(number).write_text(str(resumed_step))
    return replica.end(printed).points


def epochs(form, first, last):
    """Steps `first` to `last` of a run whose count starts again after every fourth. Each one's loss is its step."""
    return "".join(form.format((step - 1) // 4 + 1, (step - 1) % 4 + 1, step) for step in range(first, last + 1))


@pytest.mark.parametrize(
    "form",
    [
        "Epoch [{}/5], Step [{}/4], Loss: {}\n",
        "epoch {} step {} loss {}\n",
        "Epoch {}:  40%|####      | {}/4 [00:04<00:06, 9.9it/s, loss={}]\r",
    ],
)
@pytest.mark.parametrize(("killed_at", "saved_at"), [(10, 8), (10, 9), (13, 6), (4, 4), (8, 8)])
def test_a_count_that_starts_again_with_each_epoch_runs_on(tmp_path, form, killed_at, saved_at):
    attempt(tmp_path, 1, epochs(form, 1, killed_at))
    attempt(tmp_path, 2, "")
    assert attempt(tmp_path, 3, epochs(form, saved_at + 1, 20))["loss"] == {step: step for step in range(1, 21)}


def test_what_came_after_the_checkpoint_goes_and_a_validation_before_training_wipes_nothing(tmp_path):
    attempt(tmp_path, 1, "".join(f"step {step} loss 1 val_loss 1 acc 1\n" for step in (0, 10, 20, 30)))
    points = attempt(tmp_path, 2, "step 0 val_loss 2\nstep 21 loss 2\n", resumed_step=20)
    assert points["loss"] == {0: 1, 10: 1, 20: 1, 21: 2}
    assert points["val_loss"] == {0: 2, 10: 1, 20: 1}
    assert points["acc"] == {0: 1, 10: 1, 20: 1}


def test_a_script_that_ignores_its_checkpoint_replaces_everything(tmp_path):
    attempt(tmp_path, 1, "".join(f"step {step} loss 1\n" for step in range(1, 9)))
    assert attempt(tmp_path, 2, "step 1 loss 2\nstep 2 loss 2\n", resumed_step=5)["loss"] == {1: 2, 2: 2}


def test_values_without_steps_are_counted_on(tmp_path):
    attempt(tmp_path, 1, "loss: 5\nloss: 4\n")
    assert attempt(tmp_path, 2, "loss: 3\n", resumed_step=100)["loss"] == {1: 5, 2: 4, 3: 3}
