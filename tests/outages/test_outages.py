"""A really full disk, a really stopped PostgreSQL, and two servers."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing

import httpx
import pytest

from tests.controller.test_passes import Platform
from tests.databases import OwnPostgreSQL, new_database_url
from tests.harness import ROOT, Site, eventually, is_alive, until_exists
from trainshed.db.database import Database
from trainshed.home import Home
from trainshed.services.health import sit_out
from trainshed.services.jobs import job_by_id
from trainshed.services.waiting import WaitingJobs
from trainshed.spec.errors import Conflict, Unavailable

pytestmark = pytest.mark.slow

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module")
def postgresql():
    with closing(OwnPostgreSQL()) as server:
        yield server


@pytest.fixture
def site(postgresql, tmp_path):
    with closing(Site(tmp_path)) as site:
        site.database_url = site.env["TRAINSHED_DATABASE_URL"] = new_database_url(postgresql.url)
        yield site


def test_a_full_disk(tmp_path, program):
    program("unshare")
    if subprocess.run([*OWN_MOUNTS, "true"]).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    env = os.environ | {"TEST_POSTGRESQL_URL": ""}
    command = [*OWN_MOUNTS, sys.executable, "-m", "tests.outages.on_a_full_disk", tmp_path]
    subprocess.run(command, cwd=ROOT, env=env, check=True)


def test_a_lost_database_is_named_and_sat_out(site, postgresql, tmp_path):
    site.start("--cpus=1")
    url = site.address.url
    (tmp_path / "storage").mkdir()
    site.client.storages.create("results", path=str(tmp_path / "storage"), tenants=["default"])
    script = f"{until_exists(site.cwd / 'go')}; echo saved > ${{1#*=}}/result; touch {site.cwd}/done"
    running = site.submit(["sh", "-c", script, "sh"], outputs={"out": {"path": "storage://results/run"}})
    waiting = site.submit("true")
    eventually(lambda: site.status(running) == "running")

    postgresql.control("stop")
    try:
        with pytest.raises(Unavailable, match="cannot reach its database") as refusal:
            site.client.projects.create("refused")
        assert refusal.value.code == "database_unavailable"
        (site.cwd / "go").touch()
        eventually((site.cwd / "done").exists)
        eventually(lambda: httpx.get(f"{url}/healthz", trust_env=False).json()["checks"]["database"] != "ok")
        reply = httpx.get(f"{url}/healthz", trust_env=False)
        assert (reply.status_code, "127.0.0.1" in reply.text) == (503, False)
        assert httpx.get(f"{url}/livez", trust_env=False).status_code == 200
        assert "cannot reach its database" in site.cli("server", "status").stderr
    finally:
        postgresql.control("start")

    assert [(job.status, job.attempt) for job in map(site.finish, (running, waiting))] == [("succeeded", 1)] * 2
    assert (tmp_path / "storage" / "run" / "result").read_text() == "saved\n"
    assert [project.name for project in site.client.projects.list().items] == ["default"]
    eventually(lambda: httpx.get(f"{url}/healthz", trust_env=False).is_success)
    log = site.home.server_log.read_text()
    assert ("Traceback" in log, postgresql.url.split(":")[2].partition("@")[0] in log) == (False, False)

    with closing(Site(tmp_path / "second")) as second:
        second.env["TRAINSHED_DATABASE_URL"] = site.database_url
        assert "Another server is using" in second.cli("server", "start", "--port=0", code=1).stderr


def test_a_server_whose_database_was_taken_meanwhile_ends(site, postgresql):
    pid = site.start().address.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        postgresql.control("restart")
        other = Database(site.database_url)
    finally:
        os.kill(pid, signal.SIGCONT)
    with closing(other):
        eventually(lambda: not is_alive(pid))
    assert "Another server is using" in site.home.server_log.read_text()


def test_a_start_or_an_upload_waits_for_the_database_instead_of_failing_its_job(postgresql, tmp_path):
    platform, tries = Platform(tmp_path), []
    platform.database_url = new_database_url(postgresql.url)

    def work():
        tries.append("tried")
        postgresql.control("stop" if len(tries) == 1 else "start")
        return platform.submit("true")

    with platform.running():
        assert (sit_out(platform.ctx, work, threading.Event()).status, len(tries)) == ("queued", 2)
        with pytest.raises(ZeroDivisionError):
            sit_out(platform.ctx, lambda: 1 / 0, threading.Event())


def test_what_was_written_during_a_break_is_not_hidden_by_the_jobs_kept_in_memory(postgresql, tmp_path):
    platform = Platform(tmp_path)
    platform.database_url = new_database_url(postgresql.url)
    with platform.running():
        job, waiting = platform.submit("true"), WaitingJobs(platform.ctx.db)
        assert [*waiting.at(0)[0].jobs] == [job.id]
        postgresql.control("restart")
        with closing(Database(platform.database_url)) as other, other.write() as session:
            job_by_id(session, job.id).status = "stopped"
        platform.ctx.db.check()
        assert not waiting.at(0)[0].jobs


def test_deleting_the_lock_file_lets_no_second_server_in(tmp_path):
    first, second = Home(tmp_path), Home(tmp_path)
    first.claim()
    (tmp_path / "server.lock").unlink()
    with pytest.raises(Conflict, match="already running"):
        second.claim()
    assert not first.keep_announcing(None)
    first.release()
    second.claim()
    second.release()
