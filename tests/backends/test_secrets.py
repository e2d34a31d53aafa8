"""Secrets reach the job and nothing else."""

import hashlib
from dataclasses import replace

import psutil

from tests.harness import until_exists
from trainshed.backends.protocol import Ending

TOKEN = "hf_0123456789abcdef"
KEY = "-----BEGIN KEY-----\nc2VjcmV0IGtleQ\n-----END KEY-----\n"


def test_the_value_reaches_the_job_and_no_file_or_command_line(rig, inputs):
    script = f"""
        printf %s "$TOKEN" | sha256sum; echo "token $TOKEN"; printf %s "$KEY" >&2
        python -c 'import json, os; print(json.dumps({{"step": 1, "note": os.environ["KEY"].strip()}}))' \\
            >> $TRAINSHED_METRICS_FILE
        printf %s "$TOKEN" >> $TRAINSHED_METRICS_FILE
        echo waiting; {until_exists("go")}
    """
    run = rig.start(script, replace(inputs, secrets={"TOKEN": TOKEN, "KEY": KEY})).until("waiting")
    lines = [" ".join(process.cmdline()) for process in psutil.Process().children(recursive=True)[:4]]
    assert any("sha256sum" in line for line in lines) and not any(TOKEN in line for line in lines)
    (run.folder.work / "go").touch()

    assert run.output() == f"{hashlib.sha256(TOKEN.encode()).hexdigest()}  -\ntoken ***\n***\nwaiting\n"
    points = [line.partition(" ")[2] for line in run.files.metrics.read_text().splitlines()[1:]]
    assert points == ['{"step": 1, "note": "***"}', "***"]
    stored = b"".join(path.read_bytes() for path in rig.home.path.rglob("*") if path.is_file())
    assert TOKEN.encode() not in stored and b"c2VjcmV0IGtleQ" not in stored


def test_a_value_split_across_writes_is_masked_and_other_output_does_not_wait(rig, inputs):
    script = f'printf "50%% ${{TOKEN:0:9}}"; {until_exists("go")}; printf "${{TOKEN:9}} hf_"'
    run = rig.start(script, replace(inputs, secrets={"TOKEN": TOKEN})).until("50%")
    assert run.log == "50% "
    (run.folder.work / "go").touch()
    assert run.output() == "50% *** hf_"


def test_the_next_job_does_not_get_it(rig, inputs):
    rig.start("true", replace(inputs, secrets={"TOKEN": TOKEN})).output()
    assert rig.start('echo "[$TOKEN]"', inputs).output() == "[]\n"


def test_a_value_that_no_variable_can_hold_fails_the_start(rig, inputs):
    seen = rig.start("true", replace(inputs, secrets={"TOKEN": f"{TOKEN}\0"})).finish()
    assert seen.ending is Ending.START_FAILED and TOKEN not in seen.detail
