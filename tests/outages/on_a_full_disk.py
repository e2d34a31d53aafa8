"""The body of `test_a_full_disk`. It runs in a mount namespace of its own, where it may mount a small disk."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest

from tests.harness import Site, eventually, until_exists
from tests.notifications.receivers import WebReceiver
from trainshed.spec.errors import Unavailable


def fill(file):
    with suppress(OSError), open(file, "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**16))
    assert os.statvfs(file).f_bfree == 0


def healthz(site):
    return httpx.get(f"{site.address.url}/healthz", trust_env=False)


def a_job_fills_the_disk_and_its_owner_makes_room(site, web):
    site.client.notifiers.create("hook", url=f"json://{web.place}")
    site.client.topics.create("team")
    site.client.topics.subscribe("team", "hook", events=["JobFailed"])
    script = f"{until_exists(site.cwd / 'fill')}; cat /dev/zero > $TRAINSHED_OUTPUT_DIR/big; exit 3"
    culprit, waiting = site.submit(script, notify="team"), site.submit("echo ran")
    (site.cwd / "fill").touch()
    ended = site.finish(culprit)
    assert (ended.status, ended.exit_code) == ("failed", 3)
    fill(Path(ended.output_dir) / "rest")
    assert eventually(lambda: web.requests)

    reply = healthz(site)
    assert (reply.status_code, reply.json()["checks"]["disk"][:26]) == (503, "The server's disk is full.")
    assert (site.status(waiting), site.client.jobs.explain(waiting.id).cause) == ("queued", "disk_full")
    with pytest.raises(Unavailable, match="disk is full"):
        site.submit("true")
    (site.cwd / "rows.csv").write_text("prompt,completion\na,b\n")
    assert "disk is full" in site.cli("dataset", "add", "rows", "rows.csv", code=1).stderr
    assert "No space left" in site.cli("server", "backup", code=1).stderr
    assert list(site.home.backups.glob("*")) == []
    assert site.json("server", "backup", site.cwd, "--no-outputs")["jobs"] == 2

    site.client.jobs.release(culprit.id)
    site.client.jobs.purge(culprit.id)
    assert (site.finish(waiting).attempt, site.lines(waiting)) == (1, ["ran"])
    assert healthz(site).status_code == 200
    assert len(web.requests) == 1


def even_the_database_has_no_room(site, filler):
    job = site.submit(f"{until_exists(site.cwd / 'end')}; exit 4")
    eventually(lambda: site.status(job) == "running")
    fill(filler)
    with pytest.raises(Unavailable) as refusal:
        for stored in range(10_000):
            site.client.secrets.set(f"secret-{stored}", "x" * 60_000)
    assert refusal.value.code == "disk_full"
    with pytest.raises(Unavailable, match="disk is full"):
        for number in range(10_000):
            site.client.projects.create(f"project-{number}")
    (site.cwd / "end").touch()
    (state,) = site.home.jobs.glob(f"{job.id}/attempts/1/replicas/*/state.json")
    eventually(lambda: json.loads(state.read_text())["finished"])
    fill(filler)
    assert len(site.client.secrets.list().items) == stored
    site.kill()

    filler.unlink()
    site.start("--cpus=1")
    assert (site.finish(job).exit_code, len(site.client.secrets.list().items)) == (4, stored)
    with closing(sqlite3.connect(site.home.database_file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def main(folder):
    os.environ["TRAINSHED_CONTAINER_ENGINE"] = "none"
    (folder / "home").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m,mode=700", "tmpfs", folder / "home"], check=True)
    with closing(Site(folder)) as site, closing(WebReceiver()) as web:
        a_job_fills_the_disk_and_its_owner_makes_room(site.start("--cpus=1"), web)
        even_the_database_has_no_room(site, site.home.path / "filler")
        assert "Traceback" not in (log := site.home.server_log.read_text()), log


if __name__ == "__main__":
    main(Path(sys.argv[1]))
