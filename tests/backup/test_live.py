"""`server backup` and `server restore`, as an administrator uses them."""

import shutil
import stat
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, inspect

from tests.databases import SERVER_URL
from tests.harness import Site, eventually, is_alive, stored_files, until_exists
from tests.hub.folders import whole_model
from tests.judges.stand_in import StandInJudge
from tests.notifications.receivers import WebReceiver
from trainshed.db.upgrade import MIGRATIONS, known_revisions

pytestmark = pytest.mark.slow

#: On SQLite it rebuilds two tables: one that others refer to, and one whose rows others go with.
FURTHER_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9998", "{head}"

def upgrade():
    for table in ("jobs", "subscriptions"):
        with op.batch_alter_table(table, recreate="always" if op.get_bind().dialect.name == "sqlite" else "auto") as t:
            t.add_column(sa.Column("colour", sa.Text))
    {more}
"""


@pytest.fixture
def outside():
    with closing(StandInJudge()) as judge, closing(WebReceiver()) as web:
        judge.respond_to_trial = lambda call: f"{call.authorization == 'Bearer the-judges-key'} [[5]]"
        yield judge, web


def set_up_the_rest(client, judge, web, folder):
    """What else a server stores. The first two hold values that are encrypted."""
    client.judges.create("big", url=judge.url, model="big", api_key="the-judges-key")
    client.notifiers.create("hook", url=f"json://{web.place}")
    client.topics.create("team")
    client.topics.subscribe("team", "hook")
    client.queues.create("research", tenants=["default"], weight=3)
    client.storages.create("disk", path=str(folder), tenants=["default"])
    client.algorithms.create("saved", {"kind": "training", "command": "cat run.sh", "code": str(folder)})


def assert_the_rest_is_there(site):
    client = site.client
    assert client.judges.test("big").reply == "True [[5]]"
    assert [trial.status for trial in client.topics.test("team").items] == ["delivered"]
    assert (client.queues.get("research").weight, client.storages.get("disk").name) == (3, "disk")
    assert site.finish(client.jobs.create({"algorithm": "saved"})).status == "succeeded"


def test_a_live_server_is_backed_up_and_restored_in_place_and_into_a_fresh_home(own_site, outside, tmp_path):
    site, file = own_site, tmp_path / "backup.tar"
    # In the foreground, as under systemd or in a container, where its process must outlast the restore.
    server = site.popen("server", "run", "--port=0", "--cpus=1", stderr=None)
    assert "is running" in server.stdout.readline()
    site.client.secrets.set("key", "the value")
    (site.cwd / "rows.csv").write_text("prompt,completion\na,b\n")
    site.client.datasets.add("rows", site.cwd / "rows.csv")
    model = site.client.models.add("tiny", whole_model(tmp_path / "model"))
    colleague = site.colleague()
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "run.sh").write_text('echo "${#KEY}"; echo weights > $TRAINSHED_OUTPUT_DIR/model')
    set_up_the_rest(site.client, *outside, tmp_path / "code")
    done = site.run("bash run.sh", code=str(tmp_path / "code"), secrets={"KEY": "key"})
    script = f"echo $$; trap 'touch {tmp_path}/graceful; exit' TERM; {until_exists(tmp_path / 'go')}"
    running, queued = site.submit(script), site.submit("true")
    (pid,) = eventually(lambda: site.lines(running))

    backup = site.json("server", "backup", file)
    assert (backup["jobs"], set(backup["unfinished_jobs"])) == (3, {running.id, queued.id})
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert site.address.token.encode() not in file.read_bytes()

    # Beside the original, whose job must not notice. Under PostgreSQL, this also moves the rows to SQLite.
    with closing(Site(tmp_path / "fresh")) as fresh:
        fresh.home.config_file.unlink(missing_ok=True)
        restored = fresh.json("server", "restore", file)
        assert (restored["replaced"], restored["server_url"], bool(restored["config_file"])) == (
            None,
            None,
            bool(SERVER_URL),
        )
        fresh.start()
        assert [fresh.status(job) for job in (done, running, queued)] == ["succeeded", "stopped", "stopped"]
        assert f"job resume {running.id}" in fresh.client.jobs.get(running.id).message
        assert (fresh.lines(done), fresh.lines(running)) == (["9"], [pid])
        assert Path(fresh.client.jobs.get(done.id).output_dir, "model").read_text() == "weights\n"
        assert b"".join(fresh.client.datasets.export("rows")) == b"".join(site.client.datasets.export("rows"))
        assert fresh.client.models.get("tiny").sha256 == model.sha256
        assert [*stored_files(fresh.home.models).values()] != []
        assert sorted(stored_files(fresh.home.models).values()) == sorted(stored_files(site.home.models).values())
        again = fresh.finish(fresh.client.jobs.resubmit(done.id))
        assert (again.status, fresh.lines(again)) == ("succeeded", ["9"])
        assert_the_rest_is_there(fresh)
        with fresh.http(Authorization=f"Bearer {colleague.token}") as http:
            assert http.get("/whoami").json()["tenant"] == colleague.tenant
    assert (is_alive(pid), site.status(running)) == (True, "running")

    later = site.submit("true")
    site.client.secrets.delete("key")
    assert running.id in site.cli("server", "restore", file, code=1).stderr
    assert (site.address.pid, is_alive(pid)) == (server.pid, True)
    restored = site.json("server", "restore", file, "--stop-jobs", "--resume-jobs")
    assert (restored["stopped_jobs"], is_alive(pid), (tmp_path / "graceful").exists()) == ([running.id], False, True)
    assert (restored["server_url"], site.address.pid) == (site.address.url, server.pid)
    assert site.client.whoami().nodes[0].cpu == 1
    (tmp_path / "go").touch()
    assert [(job.status, job.attempt) for job in map(site.finish, (running, queued))] == [
        ("succeeded", 2),
        ("succeeded", 1),
    ]
    assert later.id not in {job.id for job in site.client.jobs.list().items}
    assert [secret.name for secret in site.client.secrets.list().items] == ["key"]
    assert site.run("true").status == "succeeded"
    assert site.client.audit.list(action="server.restore").items[0].subject == file.name

    undo = site.json("server", "backup", tmp_path, env={"TRAINSHED_HOME": restored["replaced"]})
    assert later.id in undo["unfinished_jobs"]
    made = site.client.server.back_up(outputs=False)
    assert f"jobs/{done.id}/output" in made.left_out
    assert [each.file for each in site.client.server.backups().items] == [made.file]


def test_an_upgrade_backs_up_then_migrates_and_the_older_release_refuses_until_it_is_restored(own_site, tmp_path):
    site, older, head = own_site, own_site.command, known_revisions()[0]
    site.start().client.notifiers.create("hook", url="json://127.0.0.1:1")
    site.client.topics.create("team")
    site.client.topics.subscribe("team", "hook")
    job = site.run("echo kept")
    site.client.nodes.update("local", cordoned=True)
    waiting = site.submit(f"echo ran >> {tmp_path}/runs")
    with closing(WebReceiver()) as web:
        site.client.notifiers.update("hook", url=f"json://{web.place}")
        site.client.topics.test("team")
    site.cli("server", "stop")
    assert not site.home.backups.exists()

    def run_newer_release(more=""):
        folder = shutil.copytree(MIGRATIONS, tmp_path / f"migrations-{len(more)}", dirs_exist_ok=True)
        (folder / "versions" / "9998_further.py").write_text(FURTHER_MIGRATION.format(head=head, more=more))
        code = f"import trainshed.db.upgrade as u, trainshed.cli.main as m; u.MIGRATIONS = {str(folder)!r}; m.main()"
        site.command = [sys.executable, "-c", code]
        server, site.command = site.popen("server", "run", "--port=0"), older
        return server

    def is_migrated():
        url = site.database_url or f"sqlite:///{site.home.database_file}"
        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
        return "colour" in {column["name"] for column in inspect(engine).get_columns("jobs")}

    assert "It was left as it was" in run_newer_release("op.execute('DELETE FROM nowhere')").communicate()[1]
    assert not is_migrated()
    server = run_newer_release()
    assert "is running" in server.stdout.readline(), server.communicate()
    assert (is_migrated(), site.lines(job), len(site.client.topics.deliveries("team").items)) == (True, ["kept"], 1)
    site.client.nodes.update("local", cordoned=False)
    site.finish(waiting)
    server.terminate()
    server.communicate()

    (backup,) = site.home.backups.iterdir()
    with tarfile.open(backup) as tar:
        assert tar.getnames() == ["home/secrets.key", "database.sqlite", "manifest.json", "manifest.sha256"]
    assert "A newer Trainshed" in site.cli("server", "start", code=1).stderr
    site.cli("server", "restore", backup)
    assert (is_migrated(), site.start().lines(job)) == (False, ["kept"])

    # Its folder holds an attempt that the rows know nothing of.
    site.client.nodes.update("local", cordoned=False)
    assert site.finish(site.client.jobs.resume(waiting.id)).attempt == 1
    assert (tmp_path / "runs").read_text() == "ran\nran\n"
