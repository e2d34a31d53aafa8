"""What goes into a backup and comes out of it, without a server."""

import hashlib
import io
import json
import os
import tarfile
from contextlib import closing

import pytest
from sqlalchemy import text

from tests.databases import new_database_url
from tests.harness import stored_files
from trainshed.backup import saving, swap
from trainshed.backup.archive import open_archive
from trainshed.backup.restoring import Restore
from trainshed.backup.saving import back_up
from trainshed.db.database import Database
from trainshed.db.people import TenantRow, TokenRow, UserRow
from trainshed.db.upgrade import upgrade
from trainshed.home import Home
from trainshed.spec.errors import InvalidInput, Unavailable

OUTPUT = "jobs/bcdfghjk/output"


class Installation:
    def __init__(self, folder, files=()):
        self.home = Home(folder)
        self.home.create()
        self.place = new_database_url() or self.home.database_file
        with self.database() as database:
            upgrade(database)
        self.write(dict(files))

    def database(self):
        return closing(Database(self.place))

    def write(self, files):
        for name, content in files.items():
            (self.home.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home.path / name).write_text(content)

    def files(self):
        found = {str(path.relative_to(self.home.path)): data for path, data in stored_files(self.home.path).items()}
        own = (".restore/", "server.", "trainshed.db", "restore-note", "backups/")
        return {name: data.decode() for name, data in found.items() if not name.startswith(own)}

    def tenants(self, add=None):
        with self.database() as database, database.write() as session:
            session.add_all([TenantRow(name=add)] if add else [])
            session.flush()
            return session.scalars(text("SELECT name FROM tenants ORDER BY id")).all()

    def back_up(self, **options):
        return back_up(self.home, self.place, self.home.path.parent, **options)

    def restore(self, file):
        with open_archive(self.home.path.parent / file) as archive:
            restore = Restore(self.home, self.place, archive)
            with restore.unpacked(lambda done_bytes: None):
                return restore.exchange(stop_jobs=False, resume_jobs=False, keep=[])


@pytest.fixture
def one(tmp_path):
    return Installation(tmp_path / "one", {f"{OUTPUT}/weights": "trained"})


@pytest.fixture
def other(tmp_path):
    return Installation(tmp_path / "other", {"datasets/mine": "rows"})


def test_all_but_scratch_space_is_taken_and_no_link_is_followed(one, other, tmp_path):
    kept = {"a-later-feature/data": "new", f"{OUTPUT}/模型 \udcff\n": "odd", f"{OUTPUT}/inputs/cache": "a job's own"}
    scratch = ("input-cache/x", "jobs/bcdfghjk/inputs/x", "jobs/bcdfghjk/attempts/1/cache/x", "requirements/1/x")
    one.write(
        kept
        | dict.fromkeys((*scratch, "owner.token", "installation", "pod-runtimes/x"), "left")
        | {"config.yaml": "port: 1"}
    )
    output = one.home.path / OUTPUT
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "private").write_text("not for the backup")
    (output / "folder-link").symlink_to(tmp_path / "outside")
    (output / "file-link").symlink_to(tmp_path / "outside" / "private")
    os.mkfifo(output / "fifo")
    with open(output / "hollow", "wb") as file:
        file.truncate(2**36)
    (output / ("d/" * 120)).mkdir(parents=True)
    (output / "weights").chmod(0o4750)

    backup = one.back_up()
    assert sorted(backup.missed.values()) == ["it is a sparse file with over 1 GiB of holes", "its path is too long"]
    assert b"not for the backup" not in (tmp_path / backup.file).read_bytes()
    done = other.restore(backup.file)
    restored = other.home.path / OUTPUT
    assert (restored / "folder-link").readlink() == tmp_path / "outside"
    (restored / "file-link").unlink()
    assert other.files() == kept | {f"{OUTPUT}/weights": "trained", "config.restored.yaml": "port: 1"}
    status = (restored / "weights").stat()
    assert (status.st_mode & 0o7777, status.st_mtime_ns) == (0o750, (output / "weights").stat().st_mtime_ns)
    assert (tmp_path / done.replaced / "datasets" / "mine").read_text() == "rows"


def test_rows_come_back_as_they_were_and_new_ones_can_be_added(one, other):
    one.tenants(add="team")
    with one.database() as database, database.write() as session:
        session.add(UserRow(id=1, tenant_id=1, name="ada", role="admin", disabled=True))
        for name in "abc":
            session.flush()
            session.add(TokenRow(id=name, owner_id=1, name="模型", kind="api", sha256=name, created_at=0.1 + 1e9))
        session.flush()
        session.execute(text("UPDATE tokens SET parent_id = 'c' WHERE id = 'b'"))
        session.execute(text("UPDATE tokens SET parent_id = 'b' WHERE id = 'a'"))
    other.restore(one.back_up().file)
    assert other.tenants(add="next") == ["team", "next"]
    with other.database() as database, database.read() as session:
        token = session.get_one(TokenRow, "a")
        assert (token.parent_id, token.name, token.created_at, token.owner.disabled) == ("b", "模型", 0.1 + 1e9, True)


def test_the_files_of_every_saved_row_are_there_whatever_changes_meanwhile(one, other, monkeypatch):
    one.write({"datasets/deleted-after": "old", "jobs/bcdfghjk/log": "begun"})
    save_rows = saving.save_rows

    def amid_changes(place, file):
        one.write({"datasets/added-before": "new", "jobs/bcdfghjk/log": "begun and ended"})
        save_rows(place, file)
        (one.home.datasets / "deleted-after").unlink()

    monkeypatch.setattr(saving, "save_rows", amid_changes)
    other.restore(one.back_up().file)
    assert other.files() == one.files() | {"datasets/deleted-after": "old"}


def test_bulky_folders_are_left_out_whole_and_a_restore_keeps_those_that_the_home_has(one, other):
    small = {"jobs/cdfghjkm/output/report.json": "{}"}
    one.write(small | {f"{OUTPUT}/config.json": "{}"})
    backup, before = one.back_up(max_output_bytes=5), one.files()
    assert backup.left_out == [OUTPUT]
    other.restore(backup.file)
    one.restore(backup.file)
    assert (other.files(), one.files()) == (small, before)


def test_a_part_on_another_disk_is_taken_and_stays_there(one, tmp_path):
    disk = one.home.jobs.rename(tmp_path / "disk")
    one.home.jobs.symlink_to(disk)
    backup = one.back_up()
    one.write({f"{OUTPUT}/weights": "trained further"})
    done = one.restore(backup.file)
    assert (one.home.jobs.resolve(), (one.home.path / OUTPUT / "weights").read_text()) == (disk, "trained")
    assert (tmp_path / done.replaced / OUTPUT / "weights").read_text() == "trained further"
    disk.rename(tmp_path / "unmounted")
    with pytest.raises(Unavailable, match="leads nowhere"):
        one.back_up()


@pytest.mark.parametrize("moves_made", [0, 1, 3])
def test_a_restore_that_is_cut_short_is_finished_by_the_next_server(one, other, monkeypatch, moves_made):
    one.tenants(add="team")
    one.write({"blobs/a": "a", "models/b": "b"})
    backup, move, moves = one.back_up(), swap._move_once, iter(range(moves_made))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(swap, "_move_once", lambda *paths: (next(moves), move(*paths)))
        other.restore(backup.file)
    swap.finish_swap(other.home, other.place)
    assert (other.files(), other.tenants()) == (one.files(), ["team"])
    assert len(list(other.home.path.glob(".restore/*/replaced/datasets/mine"))) == 1


def with_manifest(data, change):
    out = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(data)) as old, tarfile.open(fileobj=out, mode="w") as new:
        change(manifest := json.load(old.extractfile("manifest.json")))
        own = {"manifest.json": (content := json.dumps(manifest).encode())}
        own["manifest.sha256"] = hashlib.sha256(content).hexdigest().encode()
        for member in old:
            member.size = len(own[member.name]) if member.name in own else member.size
            new.addfile(member, io.BytesIO(own[member.name]) if member.name in own else old.extractfile(member))
    return out.getvalue()


def test_a_damaged_or_newer_backup_is_refused_and_nothing_changes(one, other, tmp_path):
    data, before = (tmp_path / one.back_up().file).read_bytes(), other.files()
    other.tenants(add="mine")

    def misplace(name):
        return with_manifest(data, lambda m: m["entries"].update({name: m["entries"][f"home/{OUTPUT}/weights"]}))

    for content, words in [
        (data.replace(b"trained", b"tainted"), "weights' does not match its hash"),
        (data.replace(b'"scope": "home"', b'"scope": "hone"'), "manifest does not match"),
        (data[: len(data) // 2], "not a whole tar file"),
        (data[:1024], "damaged"),
        (b"", "not a whole tar file"),
        (with_manifest(data, lambda m: m.update(revision="9999")), "A newer Trainshed"),
        (misplace("home/jobs/.."), "has no place"),
        (misplace("home/no-folder/file"), "has no place"),
    ]:
        (tmp_path / "bad.tar").write_bytes(content)
        with pytest.raises(InvalidInput, match=words):
            other.restore("bad.tar")
        with pytest.raises(InvalidInput, match=words), open_archive(tmp_path / "bad.tar") as archive:
            archive.verify()
    assert (other.files(), other.tenants(), (other.home.path / ".restore").exists()) == (before, ["mine"], False)


def test_a_backup_clears_away_the_draft_of_a_killed_one_and_spares_a_live_ones(one, tmp_path):
    (tmp_path / ".unfinished-backup-killed").mkdir()
    (tmp_path / ".unfinished-backup-killed" / "backup.tar").write_text("half")
    one.write({"models/large": "x" * 2**21})
    others = []

    def meanwhile(written_bytes):
        if written_bytes and not others and any(path.stat().st_size for path in tmp_path.glob(".unfinished-*/*.tar")):
            others.append(one.back_up())

    first = one.back_up(on_progress=meanwhile)
    assert {str(path) for path in tmp_path.iterdir()} == {str(one.home.path), first.file, others[0].file}


def test_a_backup_replaces_no_file_and_is_not_put_into_itself(one, tmp_path):
    (tmp_path / "there.tar").touch()
    for target, words in [
        (tmp_path / "there.tar", "is there already"),
        (tmp_path / "no" / "b.tar", "no folder"),
        (one.home.jobs, "lies in what is backed up"),
        (tmp_path / "b.tar.gz", "not compressed"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            back_up(one.home, one.place, target)
