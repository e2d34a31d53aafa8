"""Which checkpoint an attempt is offered, wherever they lie."""

import json
from pathlib import Path

import pytest

from tests.checkpoints.writers import archive, trainer_files, write
from tests.harness import eventually, python, until_exists
from tests.storage.relay import DENIED
from trainshed.agent.shipped.whole_checkpoints import INCOMPLETE_MARK
from trainshed.spec.errors import InvalidInput

# Its first attempt is killed while it writes checkpoint-20.
KILLED = """
import json, os, shutil, sys
out = os.path.expandvars(sys.argv[1])
if os.environ["TRAINSHED_ATTEMPT"] == "1":
    assert "TRAINSHED_RESUME_FROM" not in os.environ
    shutil.copytree("whole", out + "/checkpoint-10")
    shutil.copytree("torn", out + "/checkpoint-20")
    os.kill(os.getpid(), 9)
offered = os.environ["TRAINSHED_RESUME_FROM"]
shown = sorted(name for name in os.listdir(out) if name[0] != ".")
print(json.load(open(offered + "/trainer_state.json"))["global_step"], *shown)
"""
LOOK = 'echo "${TRAINSHED_RESUME_FROM#$MA_MOUNT_PATH/}" $(ls "$folder")'


def out(s3, **more):
    return {"path": f"{s3}/out", "pass_as": "variable", **more}


def messages(user, job):
    return "\n".join(event.message for event in user.events(job))


@pytest.mark.parametrize("place", ["$TRAINSHED_OUTPUT_DIR", "out", "$CHECKPOINT_PATH", "bucket"])
def test_a_job_that_is_killed_while_saving_resumes_from_the_checkpoint_before(site, program, host, place, request):
    program("bwrap")
    write(site.cwd / "whole", trainer_files(10))
    write(site.cwd / "torn", dict(list(trainer_files(20).items())[:2]) | {"optimizer.pt": archive()[:50]})
    storage = (request.getfixturevalue("s3") if place == "bucket" else host[0]).partition("//")[2]
    member = site.colleague(tenant="default")
    job = member.run(
        ["python", "-c", KILLED, place.replace("bucket", "$CHECKPOINT_PATH")],
        code=str(site.cwd),
        retries=1,
        mounts=[{"storage": storage, "path": "/volcano-data"}],
        env={"CHECKPOINT_PATH": "/volcano-data/runs/a"},
    )
    assert (job.status, member.lines(job)[-1]) == ("succeeded", "10 checkpoint-10"), member.lines(job)
    why = f"it holds {INCOMPLETE_MARK}" if place == "bucket" else "it has no trainer_state.json"
    assert f"checkpoint-20 is passed over, because {why}." in messages(member, job)
    assert "can resume from step 10" in messages(member, job)
    assert [each.resumed_from_step for each in member.client.jobs.attempts(job.id).items] == [None, 10]
    if place != "bucket":
        kept = host[1] / "runs/a/.incomplete" if "PATH" in place else site.home.jobs / job.id / "attempts/2/incomplete"
        assert len(list(kept.rglob("optimizer.pt"))) == 1


@pytest.mark.parametrize("way", ["checkpoint_url", "predownload"])
def test_a_checkpoint_that_has_only_partly_arrived_is_not_resumed_from(site, s3, bucket, relay, way):
    """Its files land among those of an earlier run, so every name is there, and each file is whole."""
    bucket.put({f"out/checkpoint-20/{name}": content for name, content in trainer_files(20).items()})
    for step in (10, 20):
        write(site.cwd / f"checkpoint-{step}", trainer_files(step) | {"optimizer.pt": archive(step)})
    relay.meddle = lambda method, path: DENIED if method == "PUT" and path.endswith("20/optimizer.pt") else None
    first = site.run('cp -r checkpoint-* "$train_url"', code=str(site.cwd), outputs={"train_url": out(s3)})
    assert first.end_reason == "upload_failed"

    def look():
        if way == "predownload":
            return site.run(LOOK, outputs={"folder": out(s3, predownload=True)})
        return site.run(LOOK, inputs={"folder": out(s3)}, outputs={"train_url": out(s3)})

    folder, job = "outputs/folder_0" if way == "predownload" else "inputs/folder_0", look()
    assert site.lines(job) == [f"{folder}/checkpoint-10 checkpoint-10"]
    assert f"checkpoint-20 is passed over, because it holds {INCOMPLETE_MARK}" in messages(site, job)

    relay.behave()
    site.client.outputs.retry_upload(first.id)
    eventually(lambda: site.status(first) == "succeeded")
    assert site.lines(look()) == [f"{folder}/checkpoint-20 checkpoint-10 checkpoint-20"]
    assert bucket.contents("out/checkpoint-20/").keys() == trainer_files(20).keys()


def test_the_mark_goes_first_and_is_lifted_without_the_right_to_delete(site, s3, relay):
    write(site.cwd / "checkpoint-10", trainer_files(10))
    relay.meddle = lambda method, path: DENIED if method == "DELETE" else None
    job = site.run('cp -r checkpoint-10 "$train_url"', code=str(site.cwd), outputs={"train_url": out(s3)})
    sent = [path.rpartition("/")[2] for method, path in relay.requests if method == "PUT" and "checkpoint-10" in path]
    assert (job.status, sent[0], sent[-2:]) == ("succeeded", INCOMPLETE_MARK, ["trainer_state.json", INCOMPLETE_MARK])
    again = site.run(LOOK, outputs={"folder": out(s3, predownload=True)})
    assert site.lines(again) == ["outputs/folder_0/checkpoint-10 checkpoint-10"]


def test_a_checkpoint_arrives_whole_while_the_job_runs(site, s3, bucket, tmp_path):
    write(site.cwd / "checkpoint-10", trainer_files(10) | {INCOMPLETE_MARK: b""})
    mark = f'"$train_url/checkpoint-10/{INCOMPLETE_MARK}"'
    command = f'cp -r checkpoint-10 "$train_url"; {until_exists(tmp_path / "go")}; rm {mark}; sleep 1000'
    site.submit(command, code=str(site.cwd), outputs={"train_url": out(s3)})
    eventually(lambda: bucket.contents("out/checkpoint-10/").keys() == {*trainer_files(10), INCOMPLETE_MARK})
    (tmp_path / "go").touch()
    eventually(lambda: not any(INCOMPLETE_MARK in meta["path"] for page in bucket.store.list() for meta in page))


def test_a_script_that_saves_and_exits_with_0_has_not_succeeded(site):
    job = site.submit("trap 'exit 0' TERM; echo ready; while :; do sleep 0.05; done", resume="auto")
    eventually(lambda: site.lines(job) and site.status(job) == "running")
    site.client.jobs.stop(job.id)
    assert site.finish(job).status == "stopped"
    assert "`resume: auto` saw no Hugging Face Trainer" in messages(site, job)


@pytest.mark.parametrize("report", ['{"step": 1e999, "passed_over": []}', "[" * 50_000, '{"passed_over": [[1, [2]]]}'])
def test_a_report_of_the_jobs_own_making_does_no_harm(site, report):
    writes = "import os, sys; open(os.path.dirname(os.environ['TRAINSHED_METRICS_FILE']) + '/resume.json', 'w')"
    job = site.run(python(writes + ".write(sys.argv[1])", report), resume="auto")
    assert (job.status, "resumes" in messages(site, job)) == ("succeeded", False)


def test_what_a_trainer_passed_over_in_a_folder_of_its_own_becomes_an_event(site):
    report = json.dumps({"step": 10, "passed_over": [[20, "it is \x1b[2Jempty"]]})
    job = site.run(f'echo \'{report}\' > "$(dirname "$TRAINSHED_METRICS_FILE")/resume.json"', resume="auto")
    assert "checkpoint-20 is passed over, because it is [2Jempty.\nThe Trainer resumes from step 10." in messages(
        site, job
    )
    assert Path(site.home.jobs, job.id, "attempts/1/resumed-from").read_text() == "10"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"resume": "auto", "command": "PYTHONPATH=src python train.py"}, "keep the old value"),
        ({"resume": "always"}, "auto"),
        ({"checkpoint_interval": "5m"}, "only `resume: auto`"),
        ({"env": {"TRAINSHED_RESUME_FROM": "/x"}}, "sets this variable itself"),
    ],
)
def test_settings_that_could_not_work_are_refused(site, fields, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        site.submit(**{"command": "true"} | fields)
