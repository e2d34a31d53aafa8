"""What a job finds in its container, and what it cannot do there."""

import json
import os
import stat
from dataclasses import replace

import psutil
import pytest

from tests.containers.fixtures import as_image
from tests.harness import eventually, until_exists
from trainshed.backends.local.strays import find_strays
from trainshed.backends.protocol import Ending, Phase
from trainshed.launch.model import Mount

pytestmark = [pytest.mark.containers, pytest.mark.slow]

MIB = 2**20
TOKEN = "hf_0123456789abcdef"
ARGUMENTS = ['{"a": [1, "b"]}', "it's", "two words", "; rm -rf $HOME", "", "--rm", "训练\n"]
REPORT = """
import json, os, socket, sys
shm = os.statvfs("/dev/shm")
print(json.dumps({
    "argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "shm": shm.f_blocks * shm.f_frsize,
    "peer": socket.gethostbyname("peer-1.job"), "network": os.readlink("/proc/self/ns/net"),
}))
"""
HOLD = "import time; held = b'x' * (200 * 2**20); time.sleep(1000)"


def processes_of(run):
    return find_strays(str(run.files.folder))


def supervisor_of(run):
    lock = str(run.files.lock)
    return next(
        each for each in psutil.Process().children(recursive=True) if lock in (f.path for f in each.open_files())
    )


def test_the_job_gets_its_settings_whatever_the_entrypoint(rig, build_image, containers_of):
    archive = build_image(
        {"/bin/.wh.python3": b""}, Entrypoint=["false"], Cmd=["nope"], Env=["PATH=/bin", "OWN=image", "BOTH=image"]
    )
    # Each of these would break the engine's client, the init or its shell.
    env = {"BOTH": "job", "CONTAINER_HOST": "nowhere", "DOCKER_HOST": "nowhere", "CONTAINERS_CONF": "/nowhere"}
    run = rig.start(
        ["python", "-c", REPORT, *ARGUMENTS],
        rig.confined(image=as_image(archive)),
        env=env,
        shared_memory="48Mi",
        adjust=lambda launch: replace(launch, host_names=("peer-1.job",)),
    )
    found = json.loads(run.output())
    assert found["argv"] == ARGUMENTS
    assert found["env"].items() >= (env | {"OWN": "image", "CUDA_VISIBLE_DEVICES": ""}).items()
    assert "PYTEST_CURRENT_TEST" not in found["env"]
    assert (found["cwd"], found["shm"]) == ("/home/ma-user/modelarts/user-job-dir", 48 * MIB)
    assert (found["peer"], found["network"]) == ("127.0.0.1", os.readlink("/proc/self/ns/net"))
    assert [line.split()[0] for line in run.observe()[0].progress] == ["Loading", "Loaded"]
    assert not containers_of(run)


def test_a_secret_reaches_the_job_and_nothing_that_lasts(rig, inputs, containers_of):
    script = f'echo "token $TOKEN ${{#TOKEN}}"; {until_exists("go")}'
    run = rig.start(script, replace(inputs, secrets={"TOKEN": TOKEN}), annotations={"team": "a, b=c"}).until("token")
    (container,) = containers_of(run)
    assert container["Config"]["Labels"]["team"] == "a, b=c"
    assert TOKEN not in json.dumps(container)
    assert not any(TOKEN in " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert not any(TOKEN.encode() in path.read_bytes() for path in rig.home.path.rglob("*") if path.is_file())
    (run.folder.work / "go").touch()
    assert run.output() == "token *** 19\n"


@pytest.mark.parametrize(
    ("config", "user", "ids"),
    [({"User": "ma-user"}, None, "1000 100"), ({}, "4321:8765", "4321 8765"), ({}, "1000", "1000 100")],
)
def test_whoever_the_job_is_its_files_are_the_servers(rig, not_docker, build_image, config, user, ids):
    image = as_image(build_image({"/home/ma-user": 0o700 if ids == "1000 100" else 0o755}, owner=(1000, 100), **config))
    script = "echo $(id -u) $(id -G); mkdir -m 700 made /cache/made; touch made/file ~/note"
    run = rig.start(f"set -e; {script}", rig.confined(image=image), **({"user": user} if user else {}))
    assert run.output() == f"{ids}\n"
    made = (run.folder.work / "made" / "file").stat()
    assert (made.st_uid, made.st_gid) == (os.geteuid(), os.getegid())


def test_it_has_no_privileges_and_can_leave_no_setuid_file(rig, not_docker, inputs, tmp_path):
    (tmp_path / "data").mkdir()
    script = """
        grep -E '^(Cap|NoNewPrivs)' /proc/self/status
        cd /data; cp /bin/bash shell && chmod 700 shell && ! chmod u+s shell || echo allowed
        python -c 'import os; os.open("opened", os.O_CREAT, 0o4755)' && echo allowed
        python -c 'import os; os.mknod("node", 0o104755)' && echo allowed
        mkdir -m 2775 shared
    """
    shown = rig.start(script, replace(inputs, mounts=(Mount(tmp_path / "data", "/data", False),))).output()
    assert all(f"Cap{kind}:\t{'0' * 16}" in shown for kind in ("Prm", "Eff", "Bnd")) and "NoNewPrivs:\t1" in shown
    assert "allowed" not in shown
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "data").iterdir()}
    assert modes == {"shell": 0o700, "shared": 0o2775}


def test_mounts_are_events_and_hide_what_is_the_servers(rig, inputs, tmp_path, monkeypatch):
    odd = tmp_path / 'a,source=etc "b":c'
    odd.mkdir()
    (odd / "rows").write_text("rows\n")
    (tmp_path / "disk" / "engine").mkdir()
    monkeypatch.setenv("TRAINSHED_ENGINE_DIR", str(tmp_path / "disk" / "engine"))
    mounts = (Mount(odd, "/odd,rw", True), Mount(tmp_path / "disk", "/disk", False))
    script = "cat /odd,rw/rows; touch /odd,rw/no /disk/engine/no /disk/new 2> /dev/null; ls -A /disk/srv/home"
    run = rig.start(script, replace(inputs, mounts=mounts))
    assert run.output() == "rows\n"
    assert run.observe()[0].progress[-2:] == ("Mounted /odd,rw, read-only.", "Mounted /disk.")
    assert (tmp_path / "disk" / "new").exists() and not list(tmp_path.rglob("no"))


def test_a_link_is_not_followed_even_if_it_is_swapped_in_at_the_last_moment(rig, inputs, tmp_path, podman, monkeypatch):
    part, private = tmp_path / "storage" / "part", tmp_path / "private"
    part.mkdir(parents=True)
    private.mkdir()
    # Stands in for another job, which acts between the check and the mount.
    swap = f"[ $1 = create ] && mv {part} {part}.old && ln -s {private} {part}"
    (racing := tmp_path / "bin" / os.path.basename(podman)).parent.mkdir()
    racing.write_text(f'#!/bin/sh\n{swap}\nexec {podman} "$@"\n')
    racing.chmod(0o755)
    monkeypatch.setenv("PATH", f"{racing.parent}:{os.environ['PATH']}")
    for cause in ("replaced while the job was starting", "a job could have made"):
        seen = rig.start("touch /data/reached", replace(inputs, mounts=(Mount(part, "/data", False),))).finish()
        assert seen.ending is Ending.START_FAILED and cause in seen.detail
    assert os.listdir(private) == []


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"/bin/.wh.bash": b""}, "has no bash"),
        ({"/bin/.wh.python3": b"", "/bin/python": b"#!/bin/sh\nexit 1\n"}, "has no Python"),
    ],
)
def test_an_image_that_lacks_something_says_what(rig, build_image, containers_of, files, cause):
    run = rig.start("true", rig.confined(image=as_image(build_image(files))))
    assert run.finish().ending is Ending.START_FAILED
    assert cause in run.finish().detail and "Python 3.8 or later" in run.finish().detail
    assert not containers_of(run)


def test_cards_that_the_engine_cannot_give_fail_the_start(rig, inputs):
    seen = rig.start("true", inputs, gpus=(62, 63)).finish()
    assert seen.ending is Ending.START_FAILED and "NVIDIA Container Toolkit" in seen.detail


@pytest.mark.parametrize("hog", [f'python -c "{HOLD}"; sleep 1000', "head -c 200M /dev/zero > /dev/shm/big"])
def test_the_engine_enforces_the_limits(rig, inputs, cgroups, containers_of, hog):
    run = rig.start(f"echo up; {until_exists('go')}; {hog}", inputs, memory_bytes=100 * MIB).until("up")
    assert containers_of(run)[0]["HostConfig"]["NanoCpus"] == 10**9
    (run.folder.work / "go").touch()
    assert (run.finish().ending, run.finish().memory_limit_bytes) == (Ending.OUT_OF_MEMORY, 100 * MIB)
    assert "enforced by a cgroup" in run.files.runner_log.read_text()


def test_a_kill_is_not_taken_for_a_lack_of_memory(rig, inputs):
    seen = rig.start("kill -KILL $$", inputs, memory_bytes=100 * MIB).finish()
    assert (seen.ending, seen.exit_code) == (Ending.EXITED, 137)


def test_memory_is_watched_where_the_engine_cannot_limit_it(rig, inputs, monkeypatch):
    engine = replace(rig.backend._engine(), limits_memory=False)
    monkeypatch.setattr(rig.backend, "_engine", lambda: engine)
    run = rig.start(["python", "-c", HOLD], inputs, memory_bytes=100 * MIB)
    assert run.finish().ending is Ending.OUT_OF_MEMORY and run.finish().memory_used_bytes > 100 * MIB
    assert "enforced by watching" in run.files.runner_log.read_text()


def test_what_the_command_leaves_behind_is_ended(rig, inputs):
    run = rig.start("setsid sleep 1000 & exit 0", inputs)
    assert (run.finish().exit_code, run.finish().leftovers) == (0, 1)
    assert not processes_of(run)


def test_no_container_outlives_a_killed_supervisor(rig, inputs, containers_of):
    run = rig.start("trap '' TERM; echo up; sleep 1000", inputs).until("up")
    assert processes_of(run)
    supervisor_of(run).kill()
    eventually(lambda: run.observe()[0].phase is Phase.GONE)
    assert run.observe()[0].ending is Ending.ABANDONED and not processes_of(run)
    eventually(lambda: not containers_of(run))


def test_a_container_that_a_reboot_left_is_removed(rig, inputs, podman, containers_of):
    run = rig.start("true", inputs)
    run.output()
    name = json.loads(run.files.plan.read_text())["container"]["name"]
    assert os.system(f"{podman} create --network=none --name={name} {inputs.image.address} true > /dev/null") == 0
    run.files.state.write_text(json.dumps({"boot_id": "an earlier one"}))
    assert run.observe()[0].ending is Ending.NODE_LOST and containers_of(run)
    rig.backend.remove(run.key)
    assert not containers_of(run)
