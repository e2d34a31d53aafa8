"""A job that was written for ModelArts, run without a container."""

import json
import os

import pytest

from tests.frameworks.modelarts import REPORT, check_reports
from trainshed.client.draft import Draft
from trainshed.spec.errors import InvalidInput

pytestmark = pytest.mark.slow


@pytest.fixture
def code(site):
    (folder := site.cwd / "demo-code" / "tools").mkdir(parents=True)
    (folder / "report.py").write_text(REPORT)
    (folder / "where.sh").write_text('echo "$PWD $*"')
    return folder.parent


@pytest.mark.parametrize("is_member", [False, True], ids=["administrator", "member"])
def test_a_boot_file_gets_the_variables_paths_and_host_names(site, member, code, is_member):
    user = member if is_member else site
    (site.cwd / "job.yaml").write_text(
        "kind: training\nreplicas: 2\ncode: demo-code\nboot_file: demo-code/tools/report.py\nargs: [--tag, 1.10]\n"
        "hyperparameters: {lr: 3e-4}\nlocal_code_dir: /train/code\nenv: {MA_TERMINATION_GRACE_PERIOD_SECONDS: 7}\n"
    )
    job = user.finish(user.client.jobs.create(Draft.from_file(site.cwd / "job.yaml")))
    for report in check_reports(user, job, job_dir="/train/code"):
        assert report["argv"] == ["--tag", "1.10", "--lr=0.0003"]
        assert report["env"]["MA_MOUNT_PATH"] == str(site.home.jobs / job.id)
    assert job.spec["grace_period"] == "7s"
    assert list(site.home.jobs.glob(f"{job.id}/user-job-dir/demo-code/tools/made-by-*")) != []


def test_a_job_in_place_gets_addresses_and_a_job_file_with_a_boot_file_gets_a_copy(site, code):
    command = "echo $VC_WORKER_HOSTS; cd $MA_JOB_DIR/demo-code && pwd"
    assert site.cli("run", "--", command, cwd=code).stdout == f"127.0.0.1\n{code}\n"

    (code / "job.yaml").write_text("kind: training\nboot_file: tools/where.sh\nhyperparameters: {a: b c}\n")
    job = site.json("run", "-f", code / "job.yaml")
    work = site.home.jobs / job["id"] / "user-job-dir"
    assert list(site.client.logs.lines(job["id"])) == [f"{work}/demo-code/tools --a=b c"]
    moved = site.finish(site.client.jobs.resubmit(job["id"], changes={"working_dir": "${MA_JOB_DIR}"}))
    assert site.lines(moved) == [f"{site.home.jobs / moved.id}/user-job-dir --a=b c"]


def test_an_unusable_boot_file_is_named_at_submission(site, code):
    with pytest.raises(InvalidInput, match=r"boot_file: the code has no report\.py\. Did you mean 'tools/report\.py'"):
        site.submit(None, code=code, boot_file="report.py")
    with pytest.raises(InvalidInput, match=r"there is no train\.py in"):
        site.submit(None, in_place=str(code), boot_file="train.py")
    with pytest.raises(InvalidInput, match="has no `code`"):
        site.submit(None, boot_file="train.py")
    (code / "windows.sh").write_bytes(b"cd tools\r\n")
    with pytest.raises(InvalidInput, match="Windows line endings"):
        site.submit(None, code=code, boot_file="windows.sh")


PASTED = """\
kind: training
command: /bin/bash -c
args: |
  cd $MA_JOB_DIR/demo-code && \\
  export HOSTS=$(echo $VC_WORKER_HOSTS | cut -d, -f1) && \\
  python -c 'import json, sys; print(json.dumps(sys.argv[1:]))' \\
      --nodes $MA_NUM_HOSTS \\
      --note "two words" \\
hyperparameters: {layers: [1, 2]}
inputs:
  data_url: {dataset: rows}
"""


def test_a_pasted_script_runs_with_hyperparameters_and_paths(site, member, code):
    (site.cwd / "rows.jsonl").write_text('{"prompt": "a", "response": "b"}\n')
    site.cli("dataset", "add", "rows", "rows.jsonl", env=member.env)
    (code / "job.yaml").write_text(PASTED)
    printed = json.loads(site.cli("run", "-f", code / "job.yaml", env=member.env).stdout)
    data = site.home.jobs / member.client.jobs.list().items[0].id / "inputs" / "data_url_0"
    assert printed == ["--nodes", "1", "--note", "two words", "--layers=[1, 2]", f"--data_url={data}"]


@pytest.mark.parametrize("is_member", [False, True], ids=["administrator", "member"])
def test_a_script_may_spell_out_the_containers_paths(site, member, code, tmp_path, is_member):
    user, root = member if is_member else site, "/home/ma-user/modelarts"
    script = f"cd {root}/user-job-dir/demo-code && ls tools/*.sh && echo kept > {root}/output/note"
    for folder in (None, f"{root}/user-job-dir", "/home/ma-user/work"):
        job = user.run(script, code=code, local_code_dir=folder)
        assert user.lines(job) == ["tools/where.sh"]
        assert (site.home.jobs / job.id / "output" / "note").read_text() == "kept\n"
    assert user.lines(user.run(f"ls {root}/ | grep -c ^attempt$")) == ["0" if is_member else "1"]

    (storage := tmp_path / "storage").mkdir()
    name = f"in-the-way-{is_member}".lower()
    site.client.storages.create(name, path=str(storage), tenants=[member.tenant if is_member else "default"])
    job = user.run(f"test ! -e {root}", mounts=[{"storage": name, "path": "/home/ma-user"}])
    assert (job.status, list(storage.iterdir()), os.path.lexists(root)) == ("succeeded", [], False)


def test_a_server_that_fails_fails_the_job_and_one_that_lingers_does_not_hold_it(site):
    roles = {"worker": {}, "ps": {"replicas": 2}}
    script = (
        """case $TF_CONFIG in *'"type": "ps", "index": 1'*) {ps};; *'"type": "ps"'*) sleep 1000;; *) {worker};; esac"""
    )
    failed = site.submit(script.format(ps="exit 3", worker="sleep 1000"), framework="tensorflow", roles=roles)
    done = site.submit(script.format(ps="sleep 1000", worker="true"), framework="tensorflow", roles=roles)
    failed, done = site.finish(failed), site.finish(done)
    assert (failed.status, failed.exit_code, failed.failed_replica) == ("failed", 3, "ps-1")
    assert (done.status, done.exit_code, done.message) == ("succeeded", 0, "Completed.")


def test_an_mpi_job_starts_with_the_workers_that_fit(site, mpirun):
    holder = site.submit("sleep 1000", resources={"gpu": 1, "cpu": 1})
    fields = {"framework": "mpi", "replicas": 4, "min_available": 2, "resources": {"gpu": 1, "cpu": 1}}
    job = site.run("mpirun bash -c 'echo $OMPI_COMM_WORLD_SIZE of $MA_NUM_HOSTS'", **fields)
    assert (site.lines(job), site.status(holder)) == (["3 of 3"] * 3, "running")
