import json
import subprocess
from pathlib import Path

import pytest

from tests.launch.builders import launch
from trainshed.launch.model import Addresses, EnvironmentBuild, Image, Inputs

#: As on a cluster: no shared address, and the same port everywhere.
APART = Addresses(None, 2000, ports=(2001, 2001))
IN_IMAGE = Inputs(image=Image("python"))


def test_tf_config_lists_every_peer_with_its_own_port_but_not_the_evaluator():
    roles = {"worker": {"replicas": 2}, "ps": {}, "chief": {}, "evaluator": {}}
    configs = [
        json.loads(r.command.env["TF_CONFIG"])
        for r in launch(command="x", framework="tensorflow", roles=roles).replicas
    ]
    assert [tuple(config["task"].values()) for config in configs][2:] == [
        ("evaluator", 0),
        ("worker", 0),
        ("worker", 1),
    ]
    cluster = {"chief": ["127.0.0.1:2001"], "ps": ["127.0.0.1:2002"], "worker": ["127.0.0.1:2004", "127.0.0.1:2005"]}
    assert all(config["cluster"] == cluster for config in configs)


@pytest.mark.parametrize("framework", [None, "pytorch", "tensorflow", "mpi", "deepspeed"])
def test_replicas_with_addresses_of_their_own_meet_by_name_and_see_no_path_of_the_server(framework):
    compiled = launch(IN_IMAGE, APART, command="x", framework=framework, replicas=2)
    assert compiled.host_names == ("job-j-1-worker-0.job-j-1", "job-j-1-worker-1.job-j-1")
    assert {replica.command.env["MASTER_ADDR"] for replica in compiled.replicas} == {compiled.host_names[0]}
    told = repr(
        [(r.command, r.cwd) for r in compiled.replicas] + [v for k, v in compiled.files.items() if k[-3:] != ".py"]
    )
    assert [word for word in ("127.0.0.1", "'lo'", "/jobs/", "/venv/") if word in told] == []


def test_the_mpi_secret_is_new_for_each_attempt_and_lies_only_in_a_file():
    one, other = (launch(command="x", framework="mpi", replicas=2) for _ in range(2))
    secrets = {json.loads(each.files["mpi/agent.json"])["secret"] for each in (one, other)}
    assert len(secrets) == 2
    assert not any(secret in repr(one.replicas) for secret in secrets)


def test_cache_is_mounted_unless_that_would_hide_something_or_the_job_runs_in_place():
    def targets(inputs, **fields):
        compiled = launch(inputs, command="x", **fields)
        return [mount.target for mount in compiled.replicas[0].mounts], compiled.replicas[0].command.env[
            "VC_WORKER_HOSTS"
        ]

    assert targets(Inputs(can_mount=True)) == (["/cache"], "job-j-worker-0.job-j")
    assert targets(Inputs(can_mount=True), submitter_env={"HF_HOME": "/cache/hf"})[0] == []
    assert targets(Inputs(can_mount=True), in_place="/project") == targets(Inputs()) == ([], "127.0.0.1")


@pytest.mark.parametrize(
    ("working_dir", "expected"),
    [
        (None, "/jobs/j/user-job-dir/code/tools"),
        ("data/..", "/jobs/j/user-job-dir/code"),
        ("$MA_MOUNT_PATH/output", "/jobs/j/output"),
        ("/home/ma-user/modelarts/user-job-dir", "/jobs/j/user-job-dir"),
        ("/data", "/data"),
    ],
)
def test_the_working_folder(working_dir, expected):
    (replica,) = launch(code="sha256:x", boot_file="tools/a.py", working_dir=working_dir).replicas
    assert (str(replica.cwd), replica.command.argv) == (expected, ("python", "/jobs/j/user-job-dir/code/tools/a.py"))


def test_only_the_build_can_write_to_the_environment_and_nothing_is_found_through_it():
    inputs = Inputs(confined=True, requirements=EnvironmentBuild(Path("/built")))
    (replica,) = launch(inputs, command="x", requirements=["six"], env={"PIP_INDEX_URL": "mine"}).replicas
    shown = replica.confinement
    assert (replica.setup_confinement.writable, replica.setup.env) == ((Path("/built"),), {})
    assert (shown.readable, shown.environments, shown.interpreters) == (
        (Path("/built"), Path("/jobs/j/attempts/1/generated")),
        (),
        (Path("/venv/bin/python"),),
    )


SHOW = "printf '[%s]'"


@pytest.mark.parametrize(
    ("command", "args", "printed"),
    [
        (SHOW, ["a b", ""], "[a b][]"),
        (SHOW, "a \\\n  'b c' \\\n", "[a][b c]"),
        (["printf", "[%s]"], "a \\\n 'b c'", "[a][b c]"),
        ("/bin/bash -c", f"cd / && \\\r\n{SHOW} $PWD \\\r\n", "[/]"),
        (["/bin/bash", "-c"], [f"set -e\nN=$(echo a | cat)\n{SHOW} $N\n"], "[a]"),
        (["bash"], ["-ec", f'{SHOW} "$@" | cat'], ""),
        (["sh", "-c", f"{SHOW} a"], None, "[a]"),
        (f'/bin/bash -c "cd / && {SHOW} a"', None, "[a]"),
        (f'/bin/bash -c "cd / && {SHOW} $PWD_UNSET a"', None, "[a]"),
        (["bash", "-c", f'{SHOW} "$@"', "name"], ["a"], "[a]"),
    ],
)
def test_options_reach_the_program_however_the_command_is_written(command, args, printed):
    argv = launch(command=command, args=args, hyperparameters={"note": "it's $x"}).replicas[0].command.argv
    assert subprocess.check_output(argv, text=True) == f"{printed}[--note=it's $x]"
