"""Starting, stopping and retrying real process trees."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.harness import eventually, is_alive, python, until_exists

STUBBORN_GRANDCHILD = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print(os.getpid(), flush=True)
        os.execve("/bin/sleep", ["sleep", "1000"], {})
    os._exit(0)
time.sleep(1000)
"""


def first_line(site, job, **selection):
    return eventually(lambda: site.lines(job, **selection))[0]


def test_every_descendant_is_gone_before_its_resources_go_to_the_next_job(own_site):
    site = own_site.start("--cpus=2")
    bystander = site.submit("echo $$; sleep 1000")
    job = site.submit(python(STUBBORN_GRANDCHILD), grace_period="1s")
    grandchild = first_line(site, job)
    successor = site.submit(f"test ! -e /proc/{grandchild}")
    assert (is_alive(grandchild), site.status(successor)) == (True, "queued")

    assert site.client.jobs.stop(job.id).status == "stopping"

    assert site.finish(successor).status == "succeeded"
    assert (site.finish(job).status, site.finish(job).end_reason) == ("stopped", "stopped")
    assert (is_alive(first_line(site, bystander)), site.status(bystander)) == (True, "running")


def test_what_a_finished_command_leaves_behind_is_ended(site):
    job = site.run("setsid sleep 1000 & echo $!")
    assert job.status == "succeeded"
    assert "left 1 program running" in job.message
    assert not is_alive(site.lines(job)[0])


def test_a_forced_stop_cuts_the_grace_period_short(site):
    job = site.submit("trap '' TERM; echo ready; sleep 1000", grace_period="1h")
    first_line(site, job)
    site.client.jobs.stop(job.id)
    assert site.json("job", "stop", job.id, "--force")["exit_code"] == 137


def test_a_killed_supervisor_leaves_no_process(site):
    job = site.submit("setsid sleep 1000 & echo $$ $!; wait", in_place=str(site.cwd))
    shell, sleeper = first_line(site, job).split()
    os.kill(psutil.Process(int(shell)).ppid(), signal.SIGKILL)
    ended = site.finish(job)
    assert (ended.status, ended.exit_code) == ("failed", 137)
    assert "supervisor was killed" in ended.message
    assert not is_alive(shell)
    assert not is_alive(sleeper)


SAVER = """
import multiprocessing, signal, sys, time
loader = multiprocessing.get_context("fork").Process(target=time.sleep, args=(1000,), daemon=True)
loader.start()
def save(*_):
    print("saving")
    time.sleep(0.5)
    print("saved, loader alive:", loader.is_alive())
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(1000)
"""


@pytest.mark.parametrize(
    "line",
    [
        "{}; echo next step",
        "{} 2>&1 | grep --line-buffered . | tee copy.log",
        "sh -c '{}; true'; true",
        "yes | {}",
        "{} & trap 'kill $!; wait $!' TERM; wait",
        "trap true TERM; {}; true",
        "trap true EXIT; {} & wait",
    ],
)
def test_sigterm_reaches_a_script_behind_a_shell_once_and_spares_its_helpers(site, line):
    (site.cwd / "saver.py").write_text(SAVER)
    job = site.submit(line.format(f"{sys.executable} saver.py"), in_place=str(site.cwd))
    first_line(site, job)
    site.client.jobs.stop(job.id)
    assert site.finish(job).status == "stopped"
    assert site.lines(job) == ["ready", "saving", "saved, loader alive: True"]


def test_what_a_shells_trap_starts_is_left_to_finish(site):
    job = site.submit("trap 'sleep 0.5 && echo saved; exit' TERM; echo ready; sleep 1000 & wait")
    first_line(site, job)
    site.client.jobs.stop(job.id)
    assert (site.finish(job).status, site.lines(job)) == ("stopped", ["ready", "saved"])


def test_the_first_failure_stops_the_rest_and_is_named(site):
    ready = site.cwd / "ready"
    rank_0 = f"echo $$; touch {ready}; sleep 1000"
    job = site.run(
        f"if [ $RANK = 0 ]; then {rank_0}; fi; {until_exists(ready)}; exit 1", framework="pytorch", replicas=2
    )
    assert (job.status, job.end_reason, job.exit_code, job.failed_replica) == ("failed", "error", 1, "worker-0")
    assert "rank 1" in job.message
    assert site.client.logs.preview(job.id).name == "attempt-1/worker-0/model.log"
    assert not is_alive(site.lines(job, replica="master-0")[0])


def test_a_gang_succeeds_only_when_all_ranks_have(site):
    job = site.submit(f"echo $$; [ $RANK = 0 ] || {until_exists(site.cwd / 'go')}", framework="pytorch", replicas=2)
    master = first_line(site, job, replica="master-0")
    eventually(lambda: not is_alive(master))
    assert not site.client.jobs.wait(job.id, timeout_seconds=0.5).ended
    (site.cwd / "go").touch()
    assert site.finish(job).status == "succeeded"


ARGUMENTS = ['{"a": [1, "b"]}', "it's", 'say "hi"', "two  spaces", "a;b", "", "$RANK", "*", "--json", "-f", "中\n文"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def test_arguments_arrive_unchanged(site):
    assert json.loads(site.lines(site.run(python(ECHO, *ARGUMENTS)))[0]) == ARGUMENTS
    assert json.loads(site.cli("run", "--", *python(ECHO, *ARGUMENTS)).stdout) == ARGUMENTS


def test_hyperparameters_go_where_a_script_asks_for_them(site):
    job = site.run('printf "%s\\n" "$@" | tac; echo done', hyperparameters={"lr": 0.1, "note": "a b"})
    assert site.lines(job) == ["--note=a b", "--lr=0.1", "done"]


def test_a_command_given_as_text_expands_variables(site):
    assert sorted(site.lines(site.run("echo $RANK/$WORLD_SIZE", replicas=2))) == ["0/2", "1/2"]
    assert site.lines(site.run('echo "rank $RANK"')) == ["rank 0"]


@pytest.mark.parametrize("retries", [0, 2])
def test_a_failing_job_runs_once_more_for_each_retry(site, retries):
    job = site.run("echo $TRAINSHED_ATTEMPT >> $TRAINSHED_OUTPUT_DIR/runs; exit 3", retries=retries)
    assert (job.status, job.exit_code, job.attempt) == ("failed", 3, retries + 1)
    with open(f"{job.output_dir}/runs") as runs:
        assert runs.read().split() == ["1", "2", "3"][: retries + 1]


def test_a_retry_finds_the_working_copy_and_can_succeed(site):
    job = site.run("test -e checkpoint || { touch checkpoint; kill -9 $$; }", retries=5)
    assert (job.status, job.attempt, job.exit_code) == ("succeeded", 2, 0)
    assert [event.type for event in site.events(job)] == [
        *("queued", "starting", "running", "stopping"),
        *("queued", "starting", "running", "stopping", "succeeded"),
    ]
    assert "SIGKILL (exit code 137)" in site.events(job)[4].message


def test_a_stop_is_final_even_while_a_retry_is_on_its_way(site):
    ready = site.cwd / "ready"
    rank_0 = f"trap '' TERM; touch {ready}; {until_exists(site.cwd / 'go')}"
    job = site.submit(f"if [ $RANK = 0 ]; then {rank_0}; fi; {until_exists(ready)}; exit 1", replicas=2, retries=5)
    eventually(lambda: site.status(job) == "stopping")
    site.client.jobs.stop(job.id)
    (site.cwd / "go").touch()
    ended = site.finish(job)
    assert (ended.status, ended.end_reason, ended.attempt) == ("stopped", "stopped", 1)


def test_a_timeout_stops_the_job_even_if_it_then_exits_0(site):
    job = site.run("trap 'exit 0' TERM; sleep 1000 & wait", timeout="1s", retries=2)
    assert (job.status, job.end_reason, job.attempt) == ("stopped", "timeout", 1)
    assert job.run_seconds >= 1


def test_a_missing_program_is_named(site):
    job = site.run(["pyhton", "train.py"])
    assert (job.status, job.end_reason, job.exit_code) == ("failed", "start_failed", 127)
    assert "Command not found: 'pyhton'" in job.message


def test_a_job_gets_its_own_gpus_and_scratch_space(site):
    holder = site.submit(f"echo $CUDA_VISIBLE_DEVICES; {until_exists(site.cwd / 'go')}", resources={"gpu": 2})
    assert first_line(site, holder) == "0,1"
    job = site.run("echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS; cd $TRAINSHED_CACHE_DIR && pwd", resources={"gpu": 2})
    (site.cwd / "go").touch()
    devices, scratch = site.lines(job)
    assert devices == "2,3 8"
    eventually(lambda: not os.path.exists(scratch))
    assert site.lines(site.run('echo "[${CUDA_VISIBLE_DEVICES-unset}]"')) == ["[]"]


def test_a_job_inherits_no_descriptor_and_ignores_no_signal(site):
    job = site.run("ls -m /proc/$$/fd; grep SigIgn /proc/self/status; true")
    descriptors, ignored = site.lines(job)
    assert descriptors == "0, 1, 2"
    assert int(ignored.split()[1], 16) & 0x7FFFFFFF == 0
