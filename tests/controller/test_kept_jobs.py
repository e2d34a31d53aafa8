"""What the controller keeps of the jobs between passes is always what a fresh read gives."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
from sqlalchemy import event, text, update

from tests.controller.rig import Platform
from trainshed.controller import admission
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.diagnosis.outcome import Outcome
from trainshed.scheduler.backlog import Backlog
from trainshed.scheduler.model import Eviction
from trainshed.services import attempts, jobs, priorities, purging, recycle_bin, resuming, uploads, waiting
from trainshed.services.attempts import Update
from trainshed.services.job_lists import Wanted, list_jobs
from trainshed.services.uploads import UploadResult
from trainshed.spec.errors import TrainshedError
from trainshed.spec.status import EndReason, UploadStatus


class Kept:
    def __init__(self, ctx):
        self.ctx, self.waiting, self.active = ctx, waiting.WaitingJobs(ctx.db), attempts.ActiveAttempts(ctx)

    def read(self, now):
        return self.waiting.at(now), self.active.read()

    def check(self):
        now = self.ctx.clock()
        (backlog, next_due), active = self.read(now)
        with self.ctx.db.read() as session:
            fresh = Backlog(waiting.waiting_requests(session, now))
            later = waiting.waiting_requests(session, next_due or now + 10**9)
        assert batches(backlog) == batches(fresh)
        assert (len(later) > len(fresh.jobs)) == (next_due is not None)
        assert by_job(active, now) == by_job(attempts.active_attempts(self.ctx), now)


def batches(backlog):
    return {tuple(job.request for job in batch) for batch in backlog.batches.values()}


def by_job(active, now):
    return {attempt.key.job_id: replace(attempt, holder=attempt.holder_at(now)) for attempt in active}


def changes(platform, rng):
    """Each takes a job, and is listed with the statuses in which it applies."""
    ctx, who = platform.ctx, platform.caller

    def apply(job, **news):
        (key,) = (attempt.key for attempt in attempts.active_attempts(ctx) if attempt.key.job_id == job.id)
        attempts.apply_update(ctx, key, Update(**news))

    def end(job):
        outcome = Outcome(rng.choice([EndReason.ERROR, EndReason.NODE_LOST, EndReason.STOPPED]), "Over.")
        apply(
            job, outcome=outcome, ended_at=ctx.clock(), upload=rng.choice([None, UploadResult(UploadStatus.UPLOADING)])
        )

    def change_only_the_attempt(job):
        with ctx.db.write() as session:
            jobs.job_by_id(session, job.id).attempts[-1].progress_lines += 1

    def run_a_statement(job):
        statements = [
            update(JobRow).where(JobRow.id == job.id).values(priority=rng.randint(1, 3)),
            update(AttemptRow).values(progress_lines=AttemptRow.progress_lines + 1),
            text("UPDATE jobs SET priority = 4 - priority"),
        ]
        with ctx.db.write() as session:
            row = jobs.job_by_id(session, job.id)
            row.name = row.name
            session.flush()  # with nothing to write
            if rng.random() < 0.25:
                session.connection().exec_driver_sql("update jobs set priority = 4 - priority")
            else:
                rng.choice([session, session.connection()]).execute(rng.choice(statements))

    def roll_back(job):
        with suppress(ZeroDivisionError), ctx.db.write() as session:
            jobs.job_by_id(session, job.id).status = "stopped"
            session.flush()
            raise ZeroDivisionError

    def purge(job):
        recycle_bin.release_job(ctx, who, job.id)
        purging.purge_job(ctx, who, job.id)

    def upload(job):
        if job.upload_status == "uploading":
            uploads.conclude_late_upload(ctx, job.id, UploadResult(UploadStatus.DONE))

    def let_time_pass(_):
        platform.skipped_seconds += 1000

    def submit(_):
        platform.submit("true", retries=9, resources={"cpu": rng.choice([0.5, 1])})

    return [
        ("queued running stopped", [submit, let_time_pass, run_a_statement, roll_back]),
        ("queued", [platform.admit_only, lambda job: priorities.set_priority(ctx, who, job.id, {"priority": "high"})]),
        ("queued running stopping", [lambda job: jobs.stop_job(ctx, who, job.id, force=rng.random() < 0.5)]),
        ("starting", [lambda job: apply(job, started_at=ctx.clock())]),
        ("starting running", [change_only_the_attempt, lambda job: attempts.evict(ctx, job.id, "local")]),
        ("running", [lambda job: attempts.preempt(ctx, Eviction(job.id, platform.submit("true").id, False))]),
        ("starting running stopping", [end]),
        ("queued stopped", [upload]),
        ("stopped", [purge, lambda job: resuming.resume_job(ctx, who, job.id, {"changes": {"retries": 5}})]),
    ]


def test_they_equal_a_fresh_read_through_every_kind_of_change(tmp_path):
    platform, rng, made = Platform(tmp_path), random.Random(0), set()
    with platform.running(retry_backoff=600):
        often, seldom, kinds = Kept(platform.ctx), Kept(platform.ctx), changes(platform, rng)
        for step in range(250):
            if step % 25 == 0 or not often.waiting.at(platform.ctx.clock())[0].jobs:
                platform.submit("true", retries=9)
            page = list_jobs(platform.ctx, platform.caller, Wanted(), limit=1000, cursor=None)
            open_to = [
                (c, job) for statuses, some in kinds for c in some for job in page.items if job.status in statuses
            ]
            change = rng.choice([*dict(open_to)])
            with suppress(TrainshedError):
                change(rng.choice([job for each, job in open_to if each == change]))
                made.add(change)
            often.check()
            if step % 7 == 0:
                seldom.check()
        assert made == {change for _, some in kinds for change in some}


def test_only_what_was_written_is_read_again_and_everything_after_a_failure(tmp_path, monkeypatch):
    platform, statements = Platform(tmp_path), []
    with platform.running():
        kept = Kept(platform.ctx)
        platform.admit_only(platform.submit("true"))
        first = platform.submit("true")
        (backlog, _), (attempt,) = kept.read(0)
        before = backlog.jobs[first.id]

        platform.submit("true")
        (backlog, _), (same,) = kept.read(0)
        assert (len(backlog.jobs), backlog.jobs[first.id] is before, same is attempt) == (2, True, True)
        event.listen(platform.ctx.db.engine, "before_cursor_execute", lambda *seen: statements.append(seen[2]))
        kept.read(0)
        assert statements == []

        platform.submit("true")
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(waiting, "request_fields", lambda stored: 1 / 0)
            kept.read(0)
        kept.check()


def test_a_job_that_is_stopped_and_resumed_within_a_round_gets_what_it_then_asks_for(tmp_path, monkeypatch):
    platform, schedule = Platform(tmp_path), admission.schedule

    def schedule_and_change(*arguments):
        monkeypatch.undo()
        jobs.stop_job(platform.ctx, platform.caller, job.id, force=False)
        resuming.resume_job(platform.ctx, platform.caller, job.id, {"changes": {"resources.memory": "200Mi"}})
        return schedule(*arguments)

    with platform.running():
        job = platform.submit("true", resources={"memory": "100Mi"})
        monkeypatch.setattr(admission, "schedule", schedule_and_change)
        platform.until(job, "succeeded")
        with platform.ctx.db.read() as session:
            (attempt,) = jobs.job_by_id(session, job.id).attempts
            assert attempt.placement[0]["memory_bytes"] == 200 * 2**20
