import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.backends.stand_in_nvml import pynvml
from trainshed.backends.local import gpus
from trainshed.doctor.folders import check_database
from trainshed.doctor.machine import check_gpus
from trainshed.home import Home

COMMAND = [sys.executable, "-c", "import typer; from trainshed.cli.doctor import doctor; typer.run(doctor)"]


@pytest.fixture
def doctor(tmp_path):
    def run(*arguments, **variables):
        env = os.environ | {"TRAINSHED_HOME": tmp_path / "home", "PYTHONPATH": os.path.dirname(pynvml.__file__)}
        return subprocess.run([*COMMAND, *arguments], env=env | variables, capture_output=True, text=True)

    return run


def checks(result):
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def test_a_sound_machine_passes_and_nothing_is_started(doctor, tmp_path, program):
    program("bwrap")
    (tmp_path / "nvml.json").write_text(json.dumps({"driver": "570.1", "cards": [{"name": "NVIDIA L4"}] * 2}))
    result = doctor("--json", STAND_IN_NVML=tmp_path / "nvml.json")
    assert (result.returncode, json.loads(result.stdout)["ok"]) == (0, True)
    assert checks(result)["gpus"]["detail"] == "2 x NVIDIA L4, driver 570.1."
    assert checks(result)["server"]["detail"].startswith("Not running")
    assert not (tmp_path / "home").exists()


def test_each_missing_piece_is_named_with_its_fix(doctor, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home").chmod(0o755)
    (tmp_path / "file").touch()
    result = doctor(PATH=tmp_path, TRAINSHED_ENGINE_DIR=tmp_path / "file" / "engine")
    assert result.returncode == 1
    for fix in (f"chmod 700 {tmp_path}/home", "apt install bash", "apt install bubblewrap", "TRAINSHED_ENGINE_DIR"):
        assert fix in result.stdout


def test_a_home_that_cannot_be_made_fails(doctor, tmp_path):
    (tmp_path / "file").touch()
    home = checks(doctor("--json", TRAINSHED_HOME=tmp_path / "file" / "home"))["home"]
    assert home["status"] == "failed" and "TRAINSHED_HOME" in home["fix"]


def test_a_running_server_is_found(doctor, site):
    assert checks(doctor("--json", TRAINSHED_HOME=site.env["TRAINSHED_HOME"]))["server"]["detail"].startswith("Running")


def test_what_keeps_a_card_from_working_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "pynvml", pynvml)
    monkeypatch.setenv("STAND_IN_NVML", str(tmp_path / "nvml.json"))
    assert check_gpus(tmp_path, tmp_path).status == "ok"
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0" / "vendor").write_text("0x10de\n")
    (tmp_path / "0000:01:00.0" / "class").write_text("0x030200\n")
    assert "Install the NVIDIA driver" in check_gpus(tmp_path, tmp_path).fix
    (tmp_path / "nvml.json").write_text('{"cards": [{}, {"lost": true}]}')
    assert check_gpus(tmp_path, tmp_path).detail == "GPU 1 does not answer."
    (tmp_path / "nvml.json").write_text('{"cards": [{}]}')
    (tmp_path / "nvidiactl").touch()
    assert "nvidia-modprobe" in check_gpus(tmp_path, tmp_path).fix


def test_the_settings_are_those_that_the_server_last_had(doctor, tmp_path):
    (tmp_path / "home").mkdir(mode=0o700)
    (tmp_path / "home" / "server.flags").write_text(json.dumps([f"--config={tmp_path}/other.yaml"]))
    (tmp_path / "other.yaml").write_text("prot: 1\n")
    settings = checks(doctor("--json"))["settings"]
    assert settings["status"] == "failed" and "other.yaml, line 1" in settings["fix"]


def test_sqlite_on_a_network_file_system_is_a_warning(monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint="/shared", fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert [check_database(Home(Path(path)), None).status for path in ("/shared/a", "/shared-not")] == ["warning", "ok"]


def test_a_postgresql_that_does_not_answer_fails(tmp_path):
    found = check_database(Home(tmp_path), f"postgresql:///name?host={tmp_path}")
    assert found.status == "failed" and "Cannot reach PostgreSQL" in found.fix
