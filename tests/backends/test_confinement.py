"""What a confined job sees, with the real bubblewrap."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from trainshed.agent.software import public_parts
from trainshed.backends.protocol import Ending
from trainshed.launch.model import Inputs, Mount


def visible(rig, paths, inputs=None):
    script = 'for path; do if [ -e "$path" ]; then echo "$path"; fi; done'
    return rig.start(["sh", "-c", script, "sh", *map(str, paths)], inputs or rig.confined()).output().split()


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "rows").write_text("rows\n")
    return tmp_path / "data"


def test_it_writes_to_its_own_folders_and_its_home_lasts(rig):
    script = """
        touch copy $TRAINSHED_OUTPUT_DIR/model $TRAINSHED_CACHE_DIR/scratch /tmp/t /dev/shm/s && echo kept > ~/note
        echo '{"step": 1}' > $TRAINSHED_METRICS_FILE.new && mv $TRAINSHED_METRICS_FILE.new $TRAINSHED_METRICS_FILE
        python -c 'import psutil, ssl, sys; print(sys.prefix)'
    """
    run = rig.start(f"set -e; {script}", rig.confined())
    assert run.output() == f"{sys.prefix}\n"
    assert (run.folder.work / "copy").exists() and (run.folder.output / "model").exists()
    assert run.files.metrics.read_text().endswith(' {"step": 1}\n')
    assert rig.start("cat ~/note; ls /dev/shm; test ! -e /tmp/t", rig.confined()).output() == "kept\n"


def test_everything_else_is_read_only(rig):
    folders = ["/", "/usr", "/etc", "/dev", "/sys/devices", sys.prefix, sys.base_prefix]
    script = 'for path; do if [ -w "$path" ]; then echo "$path"; fi; done'
    assert rig.start(["sh", "-c", script, "sh", *folders, "/tmp"], rig.confined()).output() == "/tmp\n"


def test_it_sees_nothing_of_the_server_or_of_other_jobs(rig):
    other = rig.start("echo up; sleep 1000", rig.confined(user_home=rig.user_home.with_name("bob"))).until("up")
    own = rig.home.jobs / "job1" / "attempts/1/replicas/worker-0"
    paths = [rig.home.database_file, other.folder.output, rig.user_home.with_name("bob"), "/etc/shadow"]
    paths += [rig.home.jobs / "job1" / "attempt", *(own / name for name in ("plan.json", "model.log", "lock"))]
    assert visible(rig, [*paths, "/usr/bin"]) == ["/usr/bin"]
    assert len(visible(rig, paths, Inputs())) == len(paths)
    lines = rig.start("cat /proc/[0-9]*/cmdline", rig.confined()).output()
    assert "bwrap" in lines and "sleep" not in lines and "spawner" not in lines


def test_it_has_no_privileges_and_inherits_nothing(rig, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "canary")
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/canary")
    script = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status; env; cat /proc/1/environ; echo; ls -l /proc/[0-9]*/fd/"
    shown = rig.start(f"{script}; echo session $(cut -d' ' -f6 /proc/$$/stat)", rig.confined()).output()
    assert all(f"Cap{kind}:\t{'0' * 16}" in shown for kind in ("Prm", "Eff", "Amb"))
    assert "NoNewPrivs:\t1" in shown
    assert "canary" not in shown and "session 0" not in shown
    opened = [line.partition(" -> ")[2] for line in shown.splitlines() if " -> " in line]
    assert opened and all(name.startswith(("pipe:", "/dev/null", "anon_inode:", "/proc/")) for name in opened)


def test_its_variables_do_not_reach_bubblewrap(rig, tmp_path):
    # The loader writes this file for every program that starts with these variables.
    env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded"), "PATH": "/nowhere"}
    assert rig.start(["/bin/sh", "-c", "echo $PATH"], rig.confined(), env=env).output().endswith("/nowhere\n")
    assert not list(tmp_path.glob("loaded*"))


def test_a_nul_in_a_value_cannot_add_an_option(rig):
    seen = rig.start("ls /host", rig.confined(secrets={"A": "x\0--bind\0/\0/host"})).finish()
    assert seen.ending is Ending.START_FAILED and "'A'" in seen.detail


def test_mounts_appear_at_their_targets(rig, inputs, data):
    mounts = (Mount(data, "/volcano-data", False), Mount(data, "/shelf/of/rows", True))
    script = "cat /shelf/of/rows/rows; touch /volcano-data/new; ! touch /shelf/of/rows/no 2> /dev/null"
    assert rig.start(script, rig.confined(confined=inputs.confined, mounts=mounts)).output() == "rows\n"
    assert sorted(os.listdir(data)) == ["new", "rows"]
    assert not os.path.exists("/shelf")


def test_an_unconfined_job_with_mounts_sees_everything(rig, data):
    inputs = Inputs(mounts=(Mount(data, "/volcano-data", True),), user_home=rig.user_home)
    shown = rig.start(f"cat {rig.home.database_file}; echo; echo ~; test -d /proc/{os.getpid()}", inputs).output()
    assert shown == f"the database\n{rig.user_home}\n"


@pytest.mark.parametrize("at_its_own_path", [True, False])
def test_a_mount_that_holds_the_servers_home_does_not_show_it(rig, tmp_path, monkeypatch, at_its_own_path):
    disk = tmp_path / "disk"
    (disk / "account").mkdir()
    (disk / "account" / "key").touch()
    (disk / "rows").touch()
    monkeypatch.setenv("HOME", str(disk / "account"))
    target = disk if at_its_own_path else Path("/disk")
    inputs = rig.confined(mounts=(Mount(disk, str(target), False),))
    paths = [target / "srv/home/trainshed.db", target / "account/key", target / "rows"]
    assert visible(rig, paths, inputs) == [str(target / "rows")]
    # Moved, the home would be in plain view of the next job.
    rig.start(f"! mv {target}/srv {target}/moved && touch {target}/srv/new here", inputs).output()
    assert rig.home.database_file.exists() and (disk / "srv" / "new").exists()


def test_shared_software_stays_read_only_inside_a_writable_mount(rig, data, monkeypatch):
    (data / "engine").mkdir()
    monkeypatch.setenv("TRAINSHED_ENGINE_DIR", str(data / "engine"))
    rig.start(
        "touch /data/new && ! touch /data/engine/new", rig.confined(mounts=(Mount(data, "/data", False),))
    ).output()
    assert os.listdir(data / "engine") == []


def test_a_link_that_a_job_planted_is_not_mounted(rig, data, tmp_path):
    rig.start(f"ln -s {tmp_path} /data/inner", rig.confined(mounts=(Mount(data, "/data", False),))).output()
    for inputs in ({"mounts": (Mount(data / "inner", "/inner", True),)}, {"environment": data / "inner"}):
        seen = rig.start("true", rig.confined(**inputs)).finish()
        assert seen.ending is Ending.START_FAILED and "symbolic link" in seen.detail


def test_a_link_in_place_of_the_metrics_file_is_not_followed(rig):
    run = rig.start(f"ln -s {rig.home.database_file} $TRAINSHED_METRICS_FILE", rig.confined(secrets={"A": "value"}))
    run.output()
    assert "database" not in run.files.metrics.read_text()
    assert rig.home.database_file.exists()


@pytest.mark.parametrize("target", ["/", "/usr", "/proc/x", "/etc", "/lib/x", "/data/inner", "/a/../usr", "HOME"])
def test_a_mount_cannot_lie_over_or_inside_something_else(rig, data, target):
    target = str(rig.user_home / "data") if target == "HOME" else target
    seen = rig.start("true", rig.confined(mounts=(Mount(data, "/data", False), Mount(data, target, True)))).finish()
    assert seen.ending is Ending.START_FAILED and "such as /data" in seen.detail


def test_the_servers_folders_and_missing_ones_cannot_be_mounted(rig, data):
    for source, cause in ((rig.home.jobs, "server's own"), (Path("/"), "server's own"), (data / "gone", "missing")):
        assert cause in rig.start("true", rig.confined(mounts=(Mount(source, "/data", True),))).finish().detail


@pytest.mark.parametrize("option", ["--symlinks", "--copies"])
def test_a_named_environment_takes_the_place_of_the_servers(rig, tmp_path, option):
    root = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", option, root], check=True)
    script = f"python -c 'import ssl, sys; print(sys.prefix)'; echo $VIRTUAL_ENV; test ! -w {root}"
    assert rig.start(script, rig.confined(environment=root)).output() == f"{root}\n{root}\n"


def test_an_environment_cannot_point_the_sandbox_at_other_folders(rig, tmp_path, data):
    (tmp_path / "venv" / "bin").mkdir(parents=True)
    (tmp_path / "venv" / "bin" / "python").symlink_to(data / "bin" / "python")
    (tmp_path / "venv" / "pyvenv.cfg").write_text(f"home = {data}/bin\nhome = /bin\n")
    assert visible(rig, [data / "rows", "/var"], rig.confined(environment=tmp_path / "venv")) == []


def test_only_what_everyone_may_read_is_taken_from_etc(tmp_path):
    for name, mode in {"certs/ca": 0o644, "private/key": 0o644, "own.key": 0o640, "openssl.cnf": 0o644}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    for folder, mode in {".": 0o755, "certs": 0o755, "private": 0o710}.items():
        (tmp_path / folder).chmod(mode)
    assert sorted(public_parts(tmp_path)) == [tmp_path / "certs", tmp_path / "openssl.cnf"]


def test_the_kernels_settings_cannot_be_changed(rig):
    # Most of them ask only for root's user id, not for a capability.
    script = "find /proc /sys -path '/proc/[0-9]*' -prune -o -type f ! -perm -o=w -writable -print 2> /dev/null | head"
    assert rig.start(f"{script}; cat /proc/sys/kernel/ostype", rig.confined()).output() == "Linux\n"
