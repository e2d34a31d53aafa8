"""Real jobs on a real server, interrupted at five random points, end with the weights of an undisturbed run."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from tests.engine.jobs import chat, write_lines
from tests.harness import eventually
from tests.resume.runs import HERE, KILL, OFFLINE, results, steps_begun
from trainshed.agent.shipped.whole_checkpoints import INCOMPLETE_MARK
from trainshed.spec.metrics import find_series

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(1800)]

SEED = int(os.environ.get("TEST_SEED", 0))
FLAGS = ("--cpus=1", "--gpus=0")
STEPS = 24
PACE = 'import sys\nif "start.py" in sys.orig_argv[1]:\n    import pacing\n    pacing.pace_every_trainer()\n'


@pytest.fixture
def site(own_site):
    own_site.env["TRAINSHED_RETRY_BACKOFF"] = "0s"
    return own_site.start(*FLAGS)


def finish(site, job):
    job = site.client.jobs.wait(job.id, timeout_seconds=900)
    assert job.status == "succeeded", "\n".join([job.message, *site.lines(job)[-30:]])
    return job


def waiting(site, job):
    """The process that a point of the plan holds."""
    file = Path(site.home.jobs, job.id, "output/pacing/waiting")
    eventually(lambda: file.exists() or site.client.jobs.get(job.id).ended, seconds=600)
    assert file.exists(), "\n".join(site.lines(job)[-30:])
    return file


def stop_and_resume(site, job, file):
    site.client.jobs.stop(job.id)
    assert site.finish(job).status == "stopped"
    file.unlink()
    site.client.jobs.resume(job.id)


def preempt(site, job, file):
    assert site.run(["rm", str(file)], priority="high").status == "succeeded"


def kill_rank(site, job, file):
    os.kill(int(file.read_text()), signal.SIGKILL)
    file.unlink()


def kill_server(site, job, file):
    site.kill()
    file.unlink()
    site.start(*FLAGS)


def disturbed(site, spec, salt):
    """Returns the job, and the steps that it should have begun, given a checkpoint after every tenth."""
    chance = random.Random(f"{SEED} {salt}")
    ways = [stop_and_resume, preempt, kill_rank, kill_server]
    ways = chance.sample([*ways, chance.choice(ways)], 5)
    points = sorted(chance.sample(range(1, STEPS), 5))
    print({point: way.__name__ for point, way in zip(points, ways, strict=True)})
    plan = json.dumps([("step", point, None) for point in points])
    job = site.client.jobs.create(spec | {"env": spec["env"] | {"PLAN": plan}, "retries": 2, "priority": "low"})
    expected, done, saved = [], 0, 0
    for point, way in zip(points, ways, strict=True):
        way(site, job, waiting(site, job))
        expected += range(done + 1, point + 1)
        saved = point if way in (stop_and_resume, preempt) else saved
        done = max(saved, (point - 1) // 10 * 10) if way is kill_rank else point
    return finish(site, job), [*expected, *range(done + 1, STEPS + 1)]


def chart(site, job):
    series = site.client.jobs.metrics(job.id).series
    lines = [find_series(series, name) for name in ("loss", "eval_loss")]
    return [(line.steps, line.values) for line in lines]


def test_a_lora_finetune(site, tiny_model, tmp_path):
    rows = [chat(f"Item {number}?", str(number % 3)) for number in range(40)]
    site.cli("dataset", "add", "items", write_lines(tmp_path / "items.jsonl", rows))
    shutil.copy(HERE / "pacing.py", tmp_path)
    (tmp_path / "sitecustomize.py").write_text(PACE)
    spec = {"kind": "finetune", "model": str(tiny_model), "dataset": "items", "env": {"PYTHONPATH": str(tmp_path)}}
    spec |= {"parameters": {"epochs": 3, "batch_size": 4, "learning_rate": 0.01, "cutoff_len": 128}}
    spec |= {"overrides": {"lora_dropout": 0.1, "save_steps": 10}}
    plain = finish(site, site.client.jobs.create(spec))
    job, steps = disturbed(site, spec, "finetune")

    def weights(job):
        files = Path(job.output_dir).rglob("adapter_model.safetensors")
        return {str(file.relative_to(job.output_dir)): hash(file.read_bytes()) for file in files}

    assert weights(job) == weights(plain)
    assert {"adapter/adapter_model.safetensors", "checkpoints/checkpoint-24/adapter_model.safetensors"} <= {
        *weights(job)
    }
    assert steps_begun(job.output_dir) == steps
    assert chart(site, job) == [(at, pytest.approx(values, rel=2e-3)) for at, values in chart(site, plain)]
    assert (job.progress.step, job.progress.total_steps) == (STEPS, STEPS)

    # Killed between the weights and the optimizer of checkpoint-20.
    env = spec["env"] | {"PLAN": json.dumps([("saving", 20, KILL)])}
    job = finish(site, site.client.jobs.create(spec | {"env": env, "retries": 1}))
    assert (weights(job), steps_begun(job.output_dir)) == (weights(plain), [*range(1, 21), *range(11, STEPS + 1)])
    said = [event.message for event in site.events(job)]
    assert f"output/checkpoints/checkpoint-20 is passed over, because it holds {INCOMPLETE_MARK}." in said
    assert [attempt.resumed_from_step for attempt in site.client.jobs.attempts(job.id).items] == [None, 10]


def test_an_unchanged_trainer_script_behind_a_shell(site, engine_python):
    for name in ("train.py", "pacing.py"):
        shutil.copy(HERE / name, site.cwd)
    (site.cwd / "run.sh").write_text(f"{engine_python} train.py 2>&1 | tee log\necho The wrapper goes on.\n")
    spec = {"kind": "training", "code": str(site.cwd), "command": "bash -e -o pipefail run.sh", "env": OFFLINE}
    plain = finish(site, site.client.jobs.create(spec))
    job, steps = disturbed(site, spec | {"resume": "auto"}, "script")

    assert results(site.lines(job)) == results(site.lines(plain)) != []
    assert steps_begun(job.output_dir) == steps
    assert chart(site, job) == [(at, pytest.approx(values, rel=2e-3)) for at, values in chart(site, plain)]
    logs = "".join(path.read_text() for path in (site.home.jobs / job.id).glob("attempts/*/replicas/*/model.log"))
    assert (logs.count("The code after the training runs."), logs.count("The wrapper goes on.")) == (1, 1)
    assert sum("The Trainer resumes from step" in event.message for event in site.events(job)) >= 2


def test_a_members_script_under_torchrun_that_saves_in_its_own_tmp(site, engine_python, program):
    program("bwrap")
    member = site.colleague()
    site.client.environments.create("torch", path=str(engine_python.parents[1].resolve()), tenants=[member.tenant])
    for name in ("train.py", "pacing.py"):
        shutil.copy(HERE / name, site.cwd)
    job = member.submit(
        "python -m torch.distributed.run --nproc-per-node=2 train.py --output_dir /tmp/out",
        framework="pytorch",
        code=str(site.cwd),
        environment="torch",
        resume="auto",
        env=OFFLINE | {"PLAN": json.dumps([("step", 6, None)])},
    )
    stop_and_resume(site, job, waiting(site, job))
    finish(site, job)
    assert steps_begun(site.home.jobs / job.id / "output") == list(range(1, 13))
    assert [each.step for each in member.client.checkpoints.list(job.id).items] == [10, 12]
