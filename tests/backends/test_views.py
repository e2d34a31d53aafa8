"""The platform's own mounts, host names, shared memory and confined set-up, in both kinds of sandbox."""

import os
from dataclasses import replace

import pytest

from tests.harness import until_exists
from trainshed.backends.protocol import Ending
from trainshed.launch.model import Command, Confinement, Mount


@pytest.fixture
def own(rig):
    (rig.home.path / "own").mkdir()
    (rig.home.path / "own" / "rows").write_text("rows\n")
    return rig.home.path / "own"


def test_own_folders_and_files_are_mounted_and_no_mount_point_stays(rig, inputs, own, tmp_path):
    named_input = rig.home.jobs / "job0" / "inputs" / "data_0"
    folders = ["/trainshed-test", "/home/trainshed-test/deep", "/var/trainshed-test", tmp_path / "a" / "b", named_input]
    mounts = [Mount(own, str(path), False, is_own=True) for path in folders]
    mounts.append(Mount(own / "rows", str(tmp_path / "file"), True, is_own=True))
    beside = "" if inputs.confined else tmp_path / "beside"
    script = f'for path; do cat "$path/rows"; done; cat {tmp_path}/file; touch "$1/new" {beside}'
    run = rig.start(["sh", "-ec", script, "sh", *map(str, folders)], replace(inputs, mounts=tuple(mounts)))
    assert run.output() == "rows\n" * 6
    assert (own / "new").exists() and (tmp_path / "beside").exists() != inputs.confined
    left = ["/trainshed-test", "/home/trainshed-test", "/var/trainshed-test", tmp_path / "a", tmp_path / "file"]
    assert not any(map(os.path.lexists, left))


def test_a_mount_point_stays_while_another_job_uses_it(rig, own, tmp_path):
    inputs = rig.confined(confined=False, mounts=(Mount(own, str(tmp_path / "a" / "b"), True, is_own=True),))
    first, second = (
        rig.start(f"echo up; {until_exists('go')}; cat {tmp_path}/a/b/rows", inputs).until("up") for _ in range(2)
    )
    for run in (first, second):
        (run.folder.work / "go").touch()
        assert run.output() == "up\nrows\n"
    assert not (tmp_path / "a").exists()


def test_a_planted_link_is_not_followed_even_from_a_closed_folder(rig, inputs, tmp_path):
    (tmp_path / "storage").mkdir()
    (tmp_path / "storage" / "part").symlink_to("/etc")
    (tmp_path / "storage").chmod(0o555)
    seen = rig.start("true", replace(inputs, mounts=(Mount(tmp_path / "storage" / "part", "/data", True),))).finish()
    assert seen.ending is Ending.START_FAILED and "symbolic link" in seen.detail


def test_host_names_resolve_and_shared_memory_has_its_size(rig, inputs):
    script = """
import os, socket
print(*map(socket.gethostbyname, ["job-worker-1.job", "localhost"]), socket.gethostbyaddr("127.0.0.1")[0])
print(os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize)
"""
    names = ("job-worker-0.job", "job-worker-1.job")
    run = rig.start(
        ["python", "-c", script], inputs, shared_memory="48Mi", adjust=lambda launch: replace(launch, host_names=names)
    )
    assert run.output() == f"127.0.0.1 127.0.0.1 localhost\n{48 * 2**20}\n"


def test_set_up_is_confined_where_it_asks_to_be(rig, inputs):
    built = rig.home.path / "built"

    def with_set_up(*argv):
        changes = {"setup": Command(argv, {"PATH": os.defpath}), "setup_confinement": Confinement(writable=(built,))}
        return lambda launch: replace(launch, replicas=(replace(launch.replicas[0], **changes),))

    script = f"touch {built}/made /tmp/made; test -e {rig.home.database_file} || echo hidden"
    seen = rig.start("test ! -e /tmp/made", inputs, adjust=with_set_up("sh", "-c", script)).finish()
    assert (seen.progress, seen.exit_code, os.listdir(built)) == (("hidden",), 0, ["made"])
    seen = rig.start("true", inputs, adjust=with_set_up("nope")).finish()
    assert seen.ending is Ending.START_FAILED and "Command not found: 'nope'" in seen.detail
