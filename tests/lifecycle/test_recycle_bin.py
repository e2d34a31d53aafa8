"""Releasing, restoring and purging."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.harness import eventually
from trainshed.controller.housekeeping import CHORES
from trainshed.services import jobs, purging
from trainshed.services.recycle_bin import release_job, restore_job
from trainshed.spec.errors import Conflict, InvalidInput, NotFound


def listed(user, **filters):
    return {job.id for job in user.client.jobs.list(limit=1000, **filters).items}


def purge(user, job):
    user.client.jobs.release(job.id)
    return user.client.jobs.purge(job.id)


def test_a_released_job_leaves_lists_and_names_and_comes_back_as_it_was(site):
    job = site.run("echo said; exit 3", name="binned")
    assert "is in the recycle bin until" in site.cli("job", "release", "binned").stdout
    assert (job.id in listed(site), job.id in listed(site, released=True)) == (False, True)
    with pytest.raises(NotFound, match=f"job restore {job.id}"):
        site.client.jobs.find("binned")
    with pytest.raises(Conflict, match="recycle bin"):
        site.client.jobs.resume(job.id)
    with pytest.raises(InvalidInput, match="recycle bin"):
        site.client.jobs.create({"kind": "evaluation", "finetune_job": job.id})
    namesake = site.run("true", name="binned")
    assert site.client.jobs.find("binned").id == namesake.id

    site.cli("job", "restore", "binned")
    assert (site.client.jobs.get(job.id), site.lines(job)) == (job, ["said"])
    actions = [entry.action for entry in site.client.audit.list().items if entry.subject == job.id]
    assert actions == ["job.restore", "job.release", "job.create"]


def test_only_an_ended_job_is_released_and_only_a_released_one_purged(site):
    job = site.submit("sleep 1000")
    with pytest.raises(Conflict, match="Stop it first"):
        site.client.jobs.release(job.id)
    site.stop_jobs()
    with pytest.raises(Conflict, match="Release it first"):
        site.client.jobs.purge(job.id)


def test_a_purge_removes_rows_and_files_but_follows_no_link(site, tmp_path):
    (tmp_path / "storage").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "kept").touch()
    site.client.storages.create("for-purging", path=str(tmp_path / "storage"), tenants=["default"])
    script = f"cd $out; mkdir locked; touch locked/file; chmod 500 locked; ln -s {tmp_path}/elsewhere link"
    job = site.run(script, outputs={"out": {"path": "storage://for-purging/out", "pass_as": "variable"}})
    site.client.jobs.release(job.id)
    assert site.json("job", "purge", job.id)["files_removed"]
    assert not os.path.lexists(site.home.jobs / job.id)
    assert (tmp_path / "elsewhere" / "kept").exists() and (tmp_path / "storage/out/locked/file").exists()
    assert script not in site.database_text()
    with pytest.raises(NotFound):
        site.client.jobs.get(job.id)
    (entry, *_) = site.client.audit.list().items
    assert (entry.action, entry.subject) == ("job.purge", job.id)


def test_a_snapshot_goes_with_the_last_job_or_algorithm_that_needs_it(site):
    def copies(job):
        return list(site.home.blobs.rglob(job.spec["code"].removeprefix("sha256:")))

    (site.cwd / "train.sh").write_text(f"# {site.cwd}")
    first, second = (site.run("true", code=str(site.cwd)) for _ in range(2))
    purge(site, first)
    assert copies(second)
    purge(site, second)
    assert not copies(second)

    third = site.run("true", code=str(site.cwd))
    site.client.algorithms.create("keeps-code", {"kind": "training", "command": "true", "code": str(site.cwd)})
    purge(site, third)
    assert copies(third)


def test_a_job_stays_while_another_that_has_not_ended_names_it(site):
    source = site.run("touch $TRAINSHED_OUTPUT_DIR/weights")
    reader = site.submit("sleep 1000", env={"WEIGHTS": source.output_dir})
    with pytest.raises(Conflict, match=f"job {reader.id} names it"):
        purge(site, source)
    assert Path(source.output_dir, "weights").exists()
    site.stop_jobs()
    site.client.jobs.purge(source.id)


def test_a_project_can_be_deleted_once_its_bin_is_purged(site):
    site.client.projects.create("short-lived")
    for _ in range(2):
        site.client.jobs.release(site.run("true", project="short-lived").id)
    with pytest.raises(Conflict, match="job purge --all --project short-lived"):
        site.client.projects.delete("short-lived")
    assert len(site.json("job", "purge", "--all", "--project", "short-lived")["items"]) == 2
    site.client.projects.delete("short-lived")


def released(platform):
    job = platform.until(platform.submit("true"), "succeeded")
    return release_job(platform.ctx, platform.caller, job.id)


def keep_house(platform, days_later):
    platform.skipped_seconds = days_later * 86400
    for chore in CHORES:
        chore(platform.ctx)
    return {folder.name for folder in platform.home.jobs.iterdir()}


def test_the_bin_is_purged_after_its_time_but_not_under_a_model_that_builds_on_it(platform):
    with platform.running():
        alone, restored, base, continued = (released(platform) for _ in range(4))
        for job in (restored, continued):
            restore_job(platform.ctx, platform.caller, job.id)
        with platform.ctx.db.write() as session:
            row = jobs.job_by_id(session, continued.id)
            row.spec = row.spec | {"continue_from": {"job": base.id}}
        assert keep_house(platform, 6.9) == {alone.id, restored.id, base.id, continued.id}
        assert keep_house(platform, 7.1) == {restored.id, base.id, continued.id}
        release_job(platform.ctx, platform.caller, continued.id)
        assert keep_house(platform, 14.2) == {restored.id}


def test_a_purge_that_was_cut_short_is_finished_by_the_next_server(platform, monkeypatch):
    def die(folder):
        raise SystemExit

    with platform.running(), monkeypatch.context() as patch:
        job = released(platform)
        patch.setattr(purging, "remove_tree", die)
        with pytest.raises(SystemExit):
            purging.purge_job(platform.ctx, platform.caller, job.id)
        with pytest.raises(NotFound):
            platform.get(job)
    assert (platform.home.jobs / job.id).exists()
    with platform.running():
        platform.controller.start()
        eventually(lambda: not (platform.home.jobs / job.id).exists())


def test_a_job_with_folders_too_deep_for_rmtree_is_purged_like_any_other(platform):
    with platform.running():
        deep, other = released(platform), released(platform)
        folder = platform.ctx.folder(deep.id).output
        try:
            subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=folder, check=True)
            purged = purging.purge_job(platform.ctx, platform.caller, deep.id)
            assert (purged.files_removed, folder.exists()) == (True, False)
            assert other.id not in keep_house(platform, 8)
        finally:
            subprocess.run(["rm", "-rf", folder], check=True)
