"""Jobs that really fail, and what `job explain` makes of them."""

import pytest

from tests.harness import until_exists
from trainshed.jobfolder.layout import JobFolder
from trainshed.jobfolder.log_parts import remove_log

CAUGHT = """
import logging, sys
try:
    {}
except Exception:
    logging.exception("An error, which is no matter")
print("step 1: error rate 0.1")
"""
NAN = "for step, loss in enumerate(['1.0', '0.5', 'nan', 'inf']): print(f'step {step} loss={loss}')\n"
BIND = "import socket\na, b = socket.socket(), socket.socket()\na.bind(('127.0.0.1', 0))\nb.bind(a.getsockname())"
PARSE = "import json\ndef load():\n    return json.loads('{')\nload()"
POOL = (
    "import multiprocessing\ndef work(row):\n    row['a']\nmultiprocessing.get_context('fork').Pool(1).map(work, [{}])"
)
GROUP = """import asyncio
async def load(): raise ValueError("row 7")
async def main():
    async with asyncio.TaskGroup() as group: group.create_task(load())
asyncio.run(main())
"""

#: A script, its cause, a part of the job's message, and whether a retry can help.
SCRIPTS = [
    ("import not_installed", "missing_module", "the module not_installed is not installed, at t.py, line 1", "futile"),
    ("x = 1\ndef f(:", "syntax_error", "(invalid syntax), at t.py, line 2", "futile"),
    ("import ast; ast.literal_eval('1 +')", "python_exception", "SyntaxError", "may_help"),
    ("open('data/x.csv')", "missing_file", "there is no file 'data/x.csv'", "unlikely"),
    ("def f():\n    {}['k']\nf()", "python_exception", "KeyError: 'k', at t.py, line 2, in f", "may_help"),
    (PARSE, "python_exception", "in raw_decode, called from t.py, line 3, in load", "may_help"),
    ("raise ValueError('one\\ntwo\\nthree')", "python_exception", "ValueError: one", "may_help"),
    ("class 错误(Exception): pass\nraise 错误('坏了')", "python_exception", "错误: 坏了, at t.py, line 2", "may_help"),
    (POOL, "python_exception", "KeyError: 'a', at t.py, line 3, in work", "may_help"),
    (GROUP, "python_exception", "ValueError: row 7, at t.py, line 2, in load", "may_help"),
    ("bytearray(2**62)", "out_of_memory", "it ran out of memory", "unlikely"),
    ("import ctypes; ctypes.string_at(0)", "signal", "was ended by SIGSEGV (exit code 139)", "may_help"),
    (BIND, "port_in_use", "a port is already in use", "may_help"),
    (NAN + "assert False", "nan_loss", "The loss became NaN at step 2. The command failed: Assert", "unlikely"),
    (CAUGHT.format("import absent") + "sys.exit(1)", "unknown", "code 1. The cause is unknown", "may_help"),
    (CAUGHT.format("raise MemoryError") + "1 / 0", "python_exception", "ZeroDivisionError", "may_help"),
]
COMMANDS = [
    ("no-such-program --x", "missing_command", "the command no-such-program was not found", "unlikely"),
    (["no-such-program"], "missing_command", "Command not found", "unlikely"),
    ("python absent.py", "missing_file", "absent.py does not exist", "unlikely"),
    ("python -m absent", "missing_module", "the module absent", "futile"),
    ("python -m json.tool --lr=1", "bad_arguments", "unrecognized arguments: --lr=1", "unlikely"),
    (
        r"printf '#!/bin/sh\r\n' > run.sh; chmod +x run.sh; ./run.sh",
        "missing_command",
        "#! line of ./run.sh",
        "unlikely",
    ),
    (
        "python -c 'import ctypes; ctypes.CDLL(\"libabsent.so\")'",
        "missing_file",
        "the library libabsent.so",
        "unlikely",
    ),
    ("cat absent.txt", "missing_file", "absent.txt", "unlikely"),
    ("touch run.sh; ./run.sh", "permission_denied", "./run.sh: Permission denied", "unlikely"),
    ("bash -c 'if then'", "syntax_error", "syntax error near unexpected token", "futile"),
    ("python -c 'import absent' > log 2>&1", "missing_module", "the module absent", "futile"),
    ("python -c 'import apex' || echo Going without; exit 1", "unknown", "code 1", "may_help"),
    ("echo 'ERROR: CUDA out of memory, so the batch is halved'; echo step 1; exit 3", "unknown", "code 3", "may_help"),
]


@pytest.fixture(scope="module")
def failed(_common_site):
    """All at once."""
    site, run = _common_site, 'printf %s "$SCRIPT" > t.py; python t.py'
    jobs = {script: site.submit(run, env={"SCRIPT": script}) for script, *_ in SCRIPTS}
    jobs |= {str(command): site.submit(command) for command, *_ in COMMANDS}
    return {name: site.finish(job) for name, job in jobs.items()}


@pytest.mark.parametrize(("what", "cause", "words", "retry"), SCRIPTS + COMMANDS)
def test_the_cause_is_named(site, failed, what, cause, words, retry):
    job = failed[str(what)]
    told = site.client.jobs.explain(job.id)
    assert (job.status, told.cause, told.retry, told.replica) == ("failed", cause, retry, "worker-0"), told
    assert words in job.message and told.summary == job.message
    assert told.advice and not any(" JOB" in text for text in told.advice)


def test_the_command_line_shows_the_lines_even_after_the_logs_are_gone(site):
    job = site.run('python -c \'print("\\x1b[2J\\0hello"); raise OSError("\\x1b[2Jbad\\0")\'')
    remove_log(JobFolder(site.home.jobs, job.id).replica(1, "worker-0").model_log)
    shown = site.cli("job", "explain", job.id).stdout
    assert "Cause: python_exception. A retry may help." in shown
    assert "worker-0 printed: OSError: bad" in shown and "\x1b" not in shown
    assert f"trainshed job logs {job.id}" in shown


def test_only_a_fault_that_would_repeat_ends_the_retries(site):
    futile, other = (site.submit(["python", "-c", code], retries=2) for code in ("import absent", "1 / 0"))
    futile, other = site.finish(futile), site.finish(other)
    assert (futile.status, futile.attempt, other.status, other.attempt) == ("failed", 1, "failed", 3)
    assert futile.message.endswith("It is not tried again, because this fault would only repeat.")
    assert any(line.startswith("Attempt 2 ended") for line in site.client.jobs.explain(other.id).evidence)


def test_a_job_that_succeeds_is_diagnosed_only_if_its_loss_stayed_nan(site):
    report = 'echo \'{"step": %s, "loss": %s}\' >> $TRAINSHED_METRICS_FILE; '
    diverged = site.submit(report % (1, 1) + report % (2, "NaN"))
    recovered = site.submit(report % (1, "NaN") + report % (2, 0.5))
    noisy = site.submit(["python", "-c", CAUGHT.format("import absent")])
    told = [site.client.jobs.explain(site.finish(job).id) for job in (diverged, recovered, noisy)]
    assert [each.cause for each in told] == ["nan_loss", "completed", "completed"]
    assert site.status(diverged) == "succeeded" and "The loss became NaN at step 2." in told[0].summary
    assert (told[2].retry, told[2].advice) == (None, [])


def test_the_memory_limit(site):
    job = site.run(["python", "-c", "import time; x = b'x' * 2**27; time.sleep(100)"], resources={"memory": "32Mi"})
    told = site.client.jobs.explain(job.id)
    assert (told.cause, told.retry) == ("out_of_memory", "unlikely")


def test_a_confined_job_is_diagnosed_and_its_secrets_stay_out(site, program):
    program("bwrap")
    member = site.colleague()
    member.client.secrets.set("key", "very-secret-value")
    jobs = {
        "permission_denied": member.submit(["python", "-c", "open('/usr/x', 'w')"]),
        "shared_memory_full": member.submit(
            ["python", "-c", "import shutil; shutil.copyfile(shutil.which('bash'), '/dev/shm/x')"], shared_memory="64Ki"
        ),
        "python_exception": member.submit(
            "python -c 'import os; raise KeyError(os.environ[\"KEY\"])' 2> /dev/null", secrets={"KEY": "key"}
        ),
    }
    member.client.secrets.set("password", "p@ss/word+1")
    in_url = "import os, urllib.parse as p; raise OSError('db://ada:' + p.quote_plus(os.environ['KEY']))"
    assert "db://ada:***," in member.run(["python", "-c", in_url], secrets={"KEY": "password"}).message
    assert [member.client.jobs.explain(member.finish(job).id).cause for job in jobs.values()] == list(jobs)
    job = member.finish(jobs["python_exception"])
    assert "KeyError: '***'" in job.message and "very-secret-value" not in site.database_text()
    assert not JobFolder(site.home.jobs, job.id).replica(1, "worker-0").last_words.exists()


def test_a_replica_that_is_slow_to_exit_is_still_the_cause(site):
    """It fails first, but its peer, which lost the connection, is gone long before it."""
    script = f"""
        if [ $RANK = 1 ]; then
            printf '[rank1]: Traceback (most recent call last):\\n[rank1]:   File "t.py", line 3, in <module>\\n'
            echo '[rank1]: KeyError: 7'; touch {site.cwd}/failed; sleep 1000
        fi
        {until_exists(site.cwd / "failed")}; echo 'RuntimeError: [gloo/pair.cc] Connection closed by peer'; exit 1
    """
    job = site.run(script, replicas=2)
    assert (job.failed_replica, job.exit_code) == ("worker-1", 1)
    assert job.message.startswith("Rank 1 (in replica worker-1) failed: KeyError: 7")
