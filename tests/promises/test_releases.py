"""Today's code opens what each release stored, at another path and however much later."""

import contextlib
import sqlite3
import sys

import httpx
import pytest

from tests.harness import TRAINSHED, Site, stored_files
from tests.promises.release import FLAGS, PASSWORD, RELEASES, SECRET, Release, ask, losses, migration_hashes
from trainshed import Client, __version__

ALL = [*map(Release, sorted(RELEASES.iterdir()))]
each_release = pytest.mark.parametrize("release", ALL, ids=lambda release: release.folder.name)

#: Logs and the recycle bin are rightly emptied in time, and tokens expire. This server's clock is set back.
AS_OF = """
import sys, time
now, shift = time.time, float(sys.argv.pop(1)) - time.time()
time.time = lambda: now() + shift
from trainshed.cli.main import main
main()
"""


@pytest.fixture
def old_site(tmp_path):
    site = Site(tmp_path)
    site.env["TRAINSHED_ALLOW_UNCONFINED"] = "true"
    yield site
    site.close()


@contextlib.contextmanager
def serving_as_of(site, release):
    site.command = [sys.executable, "-c", AS_OF, str(release.record["written_at"] + 60)]
    with site.popen("server", "run", "--port=0", *FLAGS, stderr=None) as server:
        try:
            assert server.stdout.readline(), "the server did not start"
            yield
        finally:
            server.terminate()
            site.command = TRAINSHED


def lost_answers(site, answers):
    with site.http() as http:
        return [line for each, was in answers.items() for line in losses(was, ask(http, each, site.home.path), each)]


@pytest.mark.slow
@each_release
def test_a_home_opens_whole_and_its_work_goes_on(old_site, release):
    site, record, client = old_site, release.record, old_site.client
    release.unpack(site.home.path)
    with serving_as_of(site, release):
        lost = lost_answers(site, record["answers"])
        assert not lost, "\n".join(lost)
        with Client(site.address.url, record["token"]) as member:
            assert member.whoami().user == "member"

    site.start(*FLAGS)
    credentials = {"user": "member", "password": PASSWORD}
    assert httpx.post(f"{site.address.url}/api/v1/login", json=credentials, trust_env=False).json()["token"]
    client.nodes.update("local", cordoned=False)
    waited = site.finish(client.jobs.get(record["jobs"]["waiting"]))
    assert waited.status == "succeeded", waited.message
    assert b"".join(client.outputs.read(waited.id, "output/secret")).decode() == SECRET
    resumed = site.finish(client.jobs.resume(record["jobs"]["stopped"]))
    assert "resumed from 7" in site.lines(resumed)
    again = site.finish(client.jobs.create({"algorithm": "trainer"}))
    assert b"".join(client.outputs.read(again.id, "output/result.txt")) == b"result\n"


@pytest.mark.slow
@each_release
def test_a_backup_is_restored_whole(old_site, release):
    old_site.cli("server", "restore", release.unpack_backup(old_site.cwd))
    # A restore settles the job that waits, and is itself audited.
    settled = ("/audit", "/jobs/counts", f"/jobs/{release.record['jobs']['waiting']}")
    answers = {each: was for each, was in release.record["answers"].items() if not each.startswith(settled)}
    answers["/jobs"]["items"][0] = {"id": release.record["jobs"]["waiting"], "status": "stopped"}
    for queue in answers["/queues"]["items"]:
        queue["waiting"] = 0
    with serving_as_of(old_site, release):
        lost = lost_answers(old_site, answers)
    assert not lost, "\n".join(lost)


@pytest.mark.engine
@pytest.mark.slow
@each_release
def test_a_saved_model_scores_as_it_did(old_site, release, engine_python):
    release.unpack(old_site.home.path)
    client = old_site.start(*FLAGS).client
    client.nodes.update("local", cordoned=False)
    spec = {"kind": "evaluation", "model": "colours", "dataset": "unseen", "metrics": ["perplexity"]}
    job = old_site.finish(client.jobs.create(spec | {"resources": {"cpu": 1}}))
    assert job.status == "succeeded", old_site.lines(job)
    was = release.record["answers"][f"/jobs/{release.record['jobs']['evaluation']}/report"]
    tuned, base = (was[role]["perplexity"]["value"] for role in ("metrics", "baseline"))
    assert client.jobs.report(job.id).metrics["perplexity"].value == pytest.approx(tuned, rel=0.1) != base


@pytest.mark.slow
def test_the_home_of_a_newer_release_is_refused_and_left_alone(old_site):
    ALL[-1].unpack(home := old_site.home.path)
    with contextlib.closing(sqlite3.connect(old_site.home.database_file)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")

    def stored():
        return {path: content for path, content in stored_files(home).items() if not path.name.startswith("server.")}

    before = stored()
    assert "A newer Trainshed has written" in old_site.cli("job", "list", code=1).stderr
    after = stored()
    assert [path.name for path in before if after.get(path) != before[path]] == []


@each_release
def test_released_migrations_never_change(release):
    changed = losses(release.record["migrations"], migration_hashes(), "db/migrations/versions")
    assert not changed, f"Homes of {release.folder.name} will not run these again. Add a migration instead: {changed}"


def test_a_version_is_recorded_before_it_is_released():
    assert ".dev" in __version__ or (RELEASES / __version__).is_dir(), "See docs/compatibility.md."


def test_a_lost_value_is_named_and_a_further_field_is_not():
    was = {"items": [{"id": "a", "loss": [1, 2]}]}
    assert losses(was, {"items": [{"id": "a", "loss": [1, 2], "more": 1}]}, "") == []
    assert losses(was, {"items": [{"loss": [1, 3]}]}, "") == [
        ".items[0].id is gone",
        ".items[0].loss[1] was 2, and is 3",
    ]
    assert losses(was, {"items": []}, "")
