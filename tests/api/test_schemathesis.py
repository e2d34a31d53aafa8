"""Schemathesis against a real server. TEST_FUZZ=10 sends up to ten times as much, and TEST_SEED=7 other requests."""

import os
import subprocess
import sys

import pytest

from tests.api.fuzzing.sandbox import confined


@pytest.mark.slow
@pytest.mark.timeout(0 if "TEST_FUZZ" in os.environ else 1200)
def test_no_request_gets_a_server_error_and_every_reply_is_as_described(program, tmp_path):
    sandbox, env = confined(program("bwrap"), tmp_path)
    scale, seed = os.environ.get("TEST_FUZZ", "1"), os.environ.get("TEST_SEED", "1")
    run = subprocess.run([*sandbox, sys.executable, "-m", "tests.api.fuzzing.run", scale, seed], env=env)
    assert run.returncode == 0, "the output has the faults"
