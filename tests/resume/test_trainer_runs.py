"""`resume: auto` on the real Trainer, interrupted at the awkward points. No server is involved.

TEST_TRANSFORMERS may name a folder with another release of transformers, which then goes first on the path.
"""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.resume.runs import KILL, TERM, Forks, results, steps_begun
from trainshed.agent import shipped
from trainshed.agent.shipped.trainer_hook import FOLDERS_VARIABLE, INTERVAL_VARIABLE

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

BEST = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "save_total_limit": 1}
BY_EPOCH = {"eval_strategy": "epoch", "save_strategy": "epoch"}


@pytest.fixture(scope="module")
def forks(engine_python, tmp_path_factory):
    hooks = tmp_path_factory.mktemp("hooks")
    shutil.copytree(Path(shipped.__file__).parent, hooks / "trainshed_hooks")
    shutil.copy(hooks / "trainshed_hooks" / "sitecustomize.py", hooks)
    path = os.pathsep.join(filter(None, [str(hooks), os.environ.get("TEST_TRANSFORMERS")]))
    env = {"PYTHONPATH": path, FOLDERS_VARIABLE: ""}
    with Forks(engine_python, env, "train.py") as forks:
        yield forks


class Script:
    """Runs until it has finished, as a job with retries would."""

    def __init__(self, forks, folder, plan=(), *, settings=None, arguments=(), ranks=1, env=None, hooked=True):
        self.folder, self.exit_codes = folder, []
        (folder / "inbox").mkdir(parents=True)
        arguments = ["--settings", json.dumps(settings or {}), *arguments]
        while self.exit_codes[-1:] != [0]:
            assert len(self.exit_codes) <= len(plan), self.log[-2000:]
            variables = self._variables(len(self.exit_codes)) | {"PLAN": json.dumps(plan)} | (env or {})
            self.exit_codes.append(forks.run(folder, arguments, variables, ranks, unhooked=not hooked)[-1])
        assert len(self.exit_codes) == len(plan) + 1, self.log[-2000:]

    def _variables(self, attempt):
        scratch = self.folder / f"scratch-{attempt}"
        scratch.mkdir()
        return {
            FOLDERS_VARIABLE: json.dumps({"kept": [str(self.folder)], "lost": [str(scratch)], "earlier": {}}),
            "TRAINSHED_JOB_ID": "job",
            "TRAINSHED_CACHE_DIR": scratch,
            "TRAINSHED_OUTPUT_DIR": self.folder / "output",
            "TRAINSHED_METRICS_FILE": self.folder / "inbox" / "metrics.jsonl",
            "MA_MOUNT_PATH": self.folder,
        }

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def results(self):
        return results(self.log.splitlines())

    @property
    def steps(self):
        return steps_begun(self.folder / "output")

    @property
    def checkpoints(self):
        return sorted(path.name for path in (self.folder / "out").glob("[bc]*"))


@pytest.fixture
def compare(forks, tmp_path):
    """With the same script, undisturbed and with no hook at all."""

    def run(plan, env=None, **options):
        plain = Script(forks, tmp_path / "plain", hooked=False, **options)
        resumed = Script(forks, tmp_path / "resumed", plan, env=env, **options)
        assert resumed.results[-len(plain.results) :] == plain.results
        return plain, resumed

    return run


# An epoch has 8 steps, and the run 24.
GRACEFUL = {
    "in an epoch, at its end, before its last batch": ({}, [("step", 3), ("step", 8), ("step", 15), ("step", 19)]),
    "around validations": (BEST, [("step", 5), ("validation", 10), ("step", 15), ("saved", 20), ("step", 24)]),
    "around epochs' validations": (BY_EPOCH | BEST, [("step", 8), ("validation", 16), ("step", 24)]),
    "steps saved, epochs validated": ({"eval_strategy": "epoch", "save_steps": 8}, [("saved", 8), ("validation", 16)]),
    "no checkpoints asked for": ({"save_strategy": "no", "max_steps": 13}, [("step", 2), ("step", 11)]),
    "only weights asked for": ({"save_only_model": True, "eval_on_start": True}, [("step", 12)]),
}


@pytest.mark.parametrize(("settings", "points"), GRACEFUL.values(), ids=GRACEFUL)
def test_sigterm_repeats_no_step_and_changes_no_result(compare, settings, points):
    plain, resumed = compare([(*point, TERM) for point in points], settings=settings)
    assert resumed.exit_codes == [-signal.SIGTERM] * len(points) + [0]
    assert resumed.steps == plain.steps
    assert resumed.log.count("The code after the training runs.") == 1
    assert resumed.checkpoints == (plain.checkpoints or ["checkpoint-13"])


def test_sigkill_goes_back_to_the_last_whole_checkpoint_and_never_beyond_the_end(compare):
    plan = [("step", 14, KILL), ("saved", 20, KILL), ("end", 0, KILL)]
    _, resumed = compare(plan, settings={"max_steps": 22, "save_total_limit": 1})
    assert resumed.steps == [*range(1, 15), *range(11, 23)]


def test_saving_by_the_clock_changes_nothing_but_what_a_kill_loses(compare):
    plain, resumed = compare([("step", 7, KILL), ("validation", 15, KILL)], {INTERVAL_VARIABLE: 0}, settings=BEST)
    assert resumed.steps == [*range(1, 8), *range(7, 25)]
    assert resumed.checkpoints == plain.checkpoints


def test_early_stopping_keeps_its_count_and_may_come_from_a_validation_that_was_put_off(compare):
    settings = BEST | {"greater_is_better": True, "eval_steps": 3, "save_steps": 3}
    plain, resumed = compare([("step", 7, TERM), ("step", 9, TERM)], settings=settings, arguments=["--patience=2"])
    assert resumed.steps == plain.steps == list(range(1, 10))


def test_two_processes_stop_at_one_step_though_only_one_has_the_signal(compare):
    plan = [("step", 6, TERM), ("validation", 10, TERM), ("step", 11, KILL)]
    _, resumed = compare(plan, ranks=2)
    assert resumed.steps == [*range(1, 12), 11, 12]


def test_a_signal_to_the_whole_group_spares_the_loaders_workers(compare):
    plain, resumed = compare([("step", 3, "GROUP")], settings={"dataloader_num_workers": 1, "max_steps": 6})
    assert (resumed.steps, "killed by signal" in resumed.log) == (plain.steps, False)


@pytest.mark.parametrize("output_dir", ["runs/%Y-%m-%d_%H-%M-%S.%f", "$TRAINSHED_CACHE_DIR/out"])
def test_checkpoints_are_found_though_the_folder_has_another_name_in_each_attempt(compare, output_dir):
    plain, resumed = compare([("step", 12, TERM)], arguments=["--output_dir", output_dir])
    assert resumed.steps == plain.steps


def test_a_second_training_in_the_same_folder_does_not_resume_from_the_first(compare):
    plain, _ = compare([], arguments=["--folds=2"])
    assert plain.results[0] != plain.results[1]
