"""Hangs, and the stacks of real processes."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.controller.rig import Platform
from tests.harness import eventually, python, until_exists
from tests.watching.writers import write_simple
from trainshed.services import explanations, jobs
from trainshed.spec.errors import Conflict, Forbidden

#: Each waits in its own way, in a function named for it.
WAITS = """
import ctypes, os, re, sys, threading, time
def in_c_without_the_gil(): os.read(os.pipe()[0], 1)
def in_c_with_the_gil(): ctypes.PyDLL(None).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
def stuck_thread(): time.sleep(1000)
def for_a_thread(): (thread := threading.Thread(target=stuck_thread, name="loader")).start(); thread.join()
print(os.getpid(), flush=True)
globals()[sys.argv[1 + int(os.environ.get("RANK", 0))]]()
"""
BUSY_THREADS = """
import os, threading, time
def deep(n): return deep(n - 1) + 1 if n else eval("1")
def busy():
    while True: deep(400)
threading.Thread(target=busy, daemon=True).start()
print("ready", flush=True)
while not os.path.exists(os.environ["TRAINSHED_OUTPUT_DIR"] + "/go"): threading.Event().wait(0.05)
"""


def started(user, command, lines=1, **fields):
    job = user.submit(command, **fields)
    eventually(lambda: len(user.lines(job)) >= lines and user.status(job) == "running")
    return job


def stacks_when(user, job, words):
    return eventually(lambda: words in (taken := user.client.jobs.stacks(job.id)).summary and taken)


@pytest.mark.parametrize("confined", [False, True])
def test_stacks_are_had_however_a_process_waits(site, program, confined):
    user = site.colleague() if confined and program("bwrap") else site
    ways = ["in_c_with_the_gil", "in_c_without_the_gil", "in_c_with_the_gil", "for_a_thread"]
    job = started(user, ["python", "-c", WAITS, *ways], lines=4, replicas=4)

    def settled():
        by_label = {stack.label: stack for stack in user.client.jobs.stacks(job.id).stacks}
        return "ranks 0 and 2" in by_label and by_label["rank 3"].other_threads and by_label

    stacks = eventually(settled)
    assert [stacks[label].frames[1].function for label in ("ranks 0 and 2", "rank 1", "rank 3")] == [
        ways[0],
        *ways[1::2],
    ]
    assert [label for label, stack in stacks.items() if not stack.differs] == ["ranks 0 and 2"]
    assert [(each.name, each.frames[-1].function) for each in stacks["rank 3"].other_threads] == [
        ("loader", "stuck_thread")
    ]
    assert user.status(job) == "running" and len(user.lines(job)) == 4


def test_asking_harms_no_process(site):
    """Walking another thread's frames from a signal handler would crash the first one within a few tries."""
    bare = f"{sys.executable} -S -c 'import time; time.sleep(1000)'"
    command = f'trap "echo signalled" URG WINCH; {bare} & bare=$!; sleep 1000 & python -c "$BUSY" && kill $bare $!'
    job = started(site, command, env={"BUSY": BUSY_THREADS})
    for _ in range(15):
        taken = site.client.jobs.stacks(job.id)
    assert len([stack for stack in taken.stacks if "without Trainshed's start-up hook" in (stack.problem or "")]) == 1
    assert not any(stack.differs for stack in taken.stacks)
    Path(job.output_dir, "go").touch()
    assert (site.finish(job).status, site.lines(job)) == ("succeeded", ["ready"])


def test_a_suspended_rank_is_the_one_that_differs(site):
    job = started(site, python(WAITS, *["in_c_without_the_gil"] * 2), lines=2, replicas=2)
    os.kill(int(site.lines(job, replica="worker-1")[0].split()[-1]), signal.SIGSTOP)
    stacks_when(site, job, "Rank 1 differs: it is suspended")


def test_stacks_hide_secrets_and_are_for_those_who_may_stop_the_job(site, program):
    program("bwrap")
    member = site.colleague()
    member.client.secrets.set("key", "very-secret-value")
    command = "echo 'import time; print(1); time.sleep(1000)' > $KEY.py; python $KEY.py"
    job = started(member, command, secrets={"KEY": "key"})
    shown = site.cli("job", "stacks", job.id, env=member.env).stdout
    assert shown.startswith("It is at ***.py, line 1.") and "very-secret" not in shown
    with pytest.raises(Forbidden):
        site.colleague(tenant=member.tenant).client.jobs.stacks(job.id)
    member.client.jobs.stop(job.id)
    member.finish(job)
    with pytest.raises(Conflict, match="is not running"):
        member.client.jobs.stacks(job.id)


def test_on_hang_acts_whatever_the_processor_use(site):
    stopped = site.submit("while :; do :; done", hang_timeout="1s", on_hang="stop", retries=3)
    restarted = site.submit("[ $TRAINSHED_ATTEMPT = 2 ] || sleep 1000", hang_timeout="2s", on_hang="restart", retries=1)
    stopped, restarted = site.finish(stopped), site.finish(restarted)
    assert (stopped.status, stopped.end_reason, stopped.attempt) == ("failed", "hung", 1)
    assert stopped.message.startswith("It hung: no output") and "`on_hang: stop`" in stopped.message
    assert site.client.jobs.explain(stopped.id).cause == "hung"
    assert (restarted.status, restarted.attempt) == ("succeeded", 2)
    assert [event.type for event in site.events(restarted)].count("hang") == 1
    assert site.client.jobs.explain(restarted.id).stacks.attempt == 1


def test_whoever_follows_a_job_is_told_that_it_seems_to_hang(site):
    run = site.popen("run", "--set", "hang_timeout=1s", "--", *python("import time; time.sleep(1000)"))
    with run:
        assert any(line.startswith("It seems to hang") for line in run.stderr)
        site.stop_jobs()


class Watched(Platform):
    """Its clock jumps, so that the default of 30 minutes passes."""

    def pass_minutes(self, *steps):
        for minutes in steps:
            self.skipped_seconds += minutes * 60
            self.controller.run_pass()
            for watch in self.controller._hang_watch._watches.values():
                watch._thread.join()

    def hangs(self, job):
        events = jobs.list_events(self.ctx, self.caller, job.id).items
        return [event.type for event in events if event.type.startswith("hang")]

    def explain(self, job):
        return explanations.explain_job(self.ctx, self.caller, job.id)

    def start(self, command, **fields):
        job = self.submit(command, resources={"cpu": 0.1}, **fields)
        self.until(job, "running")
        self.controller.run_pass()
        return job

    def end(self, *started):
        for job in started:
            jobs.stop_job(self.ctx, self.caller, job.id, force=True)
            self.until(job, "stopped")


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path / "home")


def test_a_hang_is_told_once_across_restarts_and_cleared_by_progress(watched, tmp_path):
    with watched.running():
        job = watched.start(f"{until_exists(tmp_path / 'go')}; echo again; sleep 1000")
        watched.pass_minutes(1, 20)
    with watched.running():
        watched.controller.run_pass()
        watched.pass_minutes(8)
        assert watched.hangs(job) == []
        watched.pass_minutes(3, 60)
        assert (watched.hangs(job), watched.get(job).status, watched.explain(job).cause) == (
            ["hang"],
            "running",
            "hung",
        )
    with watched.running():
        watched.controller.run_pass()
        watched.pass_minutes(1, 60)
        assert watched.hangs(job) == ["hang"]
    (tmp_path / "go").touch()
    eventually(watched.ctx.folder(job.id).replica(1, "worker-0").model_log.read_bytes)
    with watched.running():
        watched.controller.run_pass()
        watched.pass_minutes(600)
        assert (watched.hangs(job), watched.explain(job).cause) == (["hang", "hang_cleared"], "running")
        assert watched.explain(job).stacks is None
        watched.pass_minutes(31)
        assert watched.hangs(job) == ["hang", "hang_cleared", "hang"]
        watched.end(job)
        assert watched.explain(job).cause == "stopped" and watched.explain(job).stacks is not None


def test_a_job_that_times_out_before_it_is_suspected_still_has_its_stacks(watched, tmp_path):
    """NCCL gives up after 10 minutes, and `hang_timeout` is 30."""
    waits = f"print(1)\nwhile not __import__('os').path.exists('{tmp_path}/go'): __import__('time').sleep(0.02)"
    with watched.running():
        job = watched.start(python(f"{waits}\nraise RuntimeError('Timed out waiting 600000ms for recv operation')"))
        eventually(watched.ctx.folder(job.id).replica(1, "worker-0").model_log.read_bytes)
        watched.pass_minutes(1, 8)
        assert (watched.hangs(job), watched.explain(job).stacks) == ([], None)
        (tmp_path / "go").touch()
        watched.until(job, "failed")
        told = watched.explain(job)
        assert (told.cause, told.stacks.summary) == ("collective_timeout", "It is at <string>, line 2.")


def test_what_counts_as_progress(watched, tmp_path):
    go = until_exists(tmp_path / "go")
    serves = {"framework": "tensorflow", "roles": {"worker": {}, "ps": {}}}
    with watched.running():
        metric = watched.start(f"""{go}; echo '{{"step": 1, "loss": 1}}' >> $TRAINSHED_METRICS_FILE; sleep 1000""")
        checkpoint, off = watched.start("sleep 1000"), watched.start("sleep 1000", hang_timeout="off")
        chatty_server = watched.start(
            f"{go}; [[ $TRAINSHED_METRICS_FILE = */ps-0/* ]] && echo serving; sleep 1000", **serves
        )
        unnumbered = watched.start("sleep 1000")
        watched.pass_minutes(1, 20)
        (tmp_path / "go").touch()
        eventually(lambda: b"loss" in watched.ctx.folder(metric.id).replica(1, "worker-0").metrics.read_bytes())
        eventually(watched.ctx.folder(chatty_server.id).replica(1, "ps-0").model_log.read_bytes)
        for job, name in ((checkpoint, "checkpoint-5.pt"), (unnumbered, "last.pt"), (chatty_server, "system.log")):
            (written := watched.ctx.folder(job.id).output / name).touch()
            os.utime(written, (watched.ctx.clock(),) * 2)
        watched.pass_minutes(20)
        everything = (metric, checkpoint, unnumbered, off, chatty_server)
        assert [watched.hangs(job) for job in everything] == [[], [], [], [], ["hang"]]
        watched.pass_minutes(31)
        assert [watched.hangs(job) for job in everything] == [["hang"], ["hang"], ["hang"], [], ["hang"]]
        watched.end(*everything)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_event_file_that_the_supervisor_has_not_read_yet_is_progress(watched, tmp_path, in_place):
    """So many folders make it rest for long between two searches."""
    (place := tmp_path / "place").mkdir()
    script = 'cd "${WHERE:-$TRAINSHED_OUTPUT_DIR}"; mkdir $(seq 1000) runs; echo ready; sleep 1000'
    fields = {"in_place": str(place), "env": {"WHERE": str(place)}} if in_place else {}
    with watched.running():
        job = watched.start(script, **fields)
        folder = watched.ctx.folder(job.id)
        eventually(folder.replica(1, "worker-0").model_log.read_bytes)
        watched.pass_minutes(1, 20)
        write_simple((place if in_place else folder.output) / "runs", loss=[1.0])
        watched.pass_minutes(20)
        after_the_metric = watched.hangs(job)
        watched.pass_minutes(31, 31, 31)
        watched.end(job)
        assert (after_the_metric, watched.hangs(job)) == ([], ["hang"])


def test_the_time_in_which_the_disk_was_full_is_not_held_against_a_job(watched, monkeypatch):
    with watched.running():
        job = watched.start("sleep 1000")
        watched.pass_minutes(1)
        with monkeypatch.context() as patch:
            patch.setattr("trainshed.controller.hang_watch._FULL_DISK_BYTES", 2**70)
            watched.pass_minutes(20, 60)
        watched.pass_minutes(1, 20)
        after_the_full_disk = watched.hangs(job)
        watched.pass_minutes(10)
        watched.end(job)
        assert (after_the_full_disk, watched.hangs(job)) == ([], ["hang"])
