"""Records a release: the snapshots, and releases/VERSION/, which a real server writes. It needs the engine."""

import io
import json
import lzma
import os
import platform
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.harness import ROOT, Site, stored_files
from tests.promises.release import FLAGS, RELEASES, Release, ask, migration_hashes
from tests.promises.sample_work import do_sample_work
from tests.promises.surfaces import record as record_surfaces
from trainshed import __version__
from trainshed.agent.records import boot_id
from trainshed.engine.environment import default_root

_LISTS = (
    *("jobs", "jobs?released=true", "jobs/counts", "datasets", "algorithms", "algorithms/trainer", "tenants"),
    *(
        "projects",
        "users",
        "tokens?user=member",
        "secrets",
        "queues",
        "pools",
        "flavors",
        "policies",
        "topics",
        "audit",
    ),
)
_OF_A_JOB = (
    *("", "/events", "/attempts", "/explanation", "/setup", "/metrics", "/usage", "/logs", "/logs/archive"),
    *("/checkpoints", "/outputs", "/outputs/archive", "/report", "/report/samples", "/confusion", "/confusion/last"),
)
_OF_A_DATASET = ("", "/versions", "/records", "/skipped", "/export")


def write_release(release, folder):
    # Plans and logs name the places of the programs that ran. Those are renamed, as if installed elsewhere.
    places = {default_root(): "/opt/engine", sys.prefix: "/opt/venv", ROOT: "/opt/trainshed", sys.base_prefix: "/usr"}
    places |= {Path.home(): "/home/owner", boot_id(): "00000000-0000-0000-0000-000000000000"}
    private = {str(old).encode(): new.encode() for old, new in places.items() if str(old) != new}
    site = _plain_site(folder)
    try:
        site.start(*FLAGS)
        jobs, token = do_sample_work(site)
        site.cli("server", "stop")
        _drop_copies(site.home.jobs)
        _rename(site.home.jobs, private)

        site.start(*FLAGS)
        with site.http() as http:
            answers = {each: ask(http, each, site.home.path) for each in _questions(site, jobs)}
        answers = {each: answer for each, answer in answers.items() if not _is_absent(each, answer)}
        site.cli("server", "stop")
    except BaseException:
        site.close()
        raise
    site.home.server_log.unlink()
    home = _packed(site.home.path)
    site.cli("server", "backup", backup := folder / "backup.tar")
    record = {"written_at": time.time(), "migrations": migration_hashes(), "jobs": jobs, "token": token}
    lines = ",\n".join(f"{json.dumps(each)}: {json.dumps(answer)}" for each, answer in answers.items())
    text = f'{json.dumps(record, indent=1).removesuffix("}").rstrip()},\n "answers": {{\n{lines}\n}}}}\n'
    _check_for(private, text, home, backup.read_bytes())

    release.folder.mkdir(parents=True)
    release.home_archive.write_bytes(home)
    release.record_file.write_text(text)
    release.packed_backup.write_bytes(lzma.compress(backup.read_bytes()))


def _plain_site(folder):
    """Nothing of this machine's environment is to end up in a job's spec or plan."""
    engine = str(default_root())
    os.environ.clear()
    os.environ.update(PATH="/usr/bin:/bin", HOME=str(folder), TRAINSHED_ENGINE_DIR=engine, HF_HUB_OFFLINE="1")
    os.environ.update(TRAINSHED_CONTAINER_ENGINE="none", TRAINSHED_ALLOW_UNCONFINED="true")
    sys.executable = "/usr/bin/python3"  # the client adds its folder to a job's PATH; the site has its command already
    return Site(folder)


def _drop_copies(jobs):
    """An attempt that has ended keeps copies of this machine's /etc/hosts, and of code that would triple the size."""
    for pattern in ("replicas/*/hosts", "generated/**/*.py", "generated/**/*.pyc"):
        for file in [*jobs.glob(f"*/attempts/*/{pattern}")]:
            file.unlink()


def _rename(folder, private):
    names = re.compile(b"|".join(map(re.escape, private)))
    for path, content in stored_files(folder).items():
        if path.suffix in (".json", ".log") and names.search(content):
            path.write_bytes(names.sub(lambda found: private[found[0]], content))


def _questions(site, jobs):
    yield from (f"/{each}" for each in _LISTS)
    yield from (f"/jobs/{job}{each}" for job in jobs.values() for each in _OF_A_JOB)
    yield from (f"/datasets/{name}{each}" for name in ("colours", "unseen") for each in _OF_A_DATASET)
    for name in ("base", "colours"):
        yield f"/models/{name}"
        yield from (f"/models/{name}/files/{file.name}" for file in site.client.models.get(name).files)


def _is_absent(question, answer):
    """Not every job has a report, say."""
    if "refused" in answer:
        assert question.startswith("/jobs/") and question.count("/") > 2, f"{question}: {answer}"
    return "refused" in answer


def _packed(home):
    tar = ["tar", "-c", "--format=posix", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-C", home, "."]
    return lzma.compress(subprocess.run(tar, stdout=subprocess.PIPE, check=True).stdout)


def _check_for(private, record, *archives):
    contents = {"the record": record.encode()}
    for number, packed in enumerate(archives):
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            for each in archive:
                content = archive.extractfile(each).read() if each.isreg() else each.linkname.encode()
                contents[f"{number}:{each.name}"] = f"{each.name} {each.uname} ".encode() + content
    found = [f"{name} holds {word}" for name, content in contents.items() for word in private if word in content]
    # A short name turns up by chance in binary files and in base64.
    host = re.compile(rb"(?<![\w+/-])%s(?![\w+/-])" % re.escape(platform.node().encode()))
    found += [f"{name} holds the host's name" for name, text in contents.items() if 0 not in text and host.search(text)]
    if found:
        sys.exit("\n  ".join(["Nothing was written, since it would tell of this machine:", *found]))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if (new := Release(RELEASES / __version__)).folder.exists():
        sys.exit(f"{new.folder} exists, and a release's folder never changes. Raise the version in version.py first.")
    record_surfaces()
    with tempfile.TemporaryDirectory(prefix="trainshed-", dir="/tmp") as temporary:
        write_release(new, Path(temporary))
    print(f"Wrote {new.folder}")
