"""The start-up hooks reach a job's Pythons, and change nothing else about them."""

import json

import pytest

REPORT = """
import json, sys
print(json.dumps(["trainshed_hooks" in sys.modules, getattr(sys.modules["sitecustomize"], "OWN", None), sys.path]))
"""


@pytest.mark.parametrize("confined", [False, True])
def test_a_jobs_own_sitecustomize_still_runs(site, program, confined):
    user = site.colleague() if confined and program("bwrap") else site
    command = 'mkdir own; echo "OWN = 7" > own/sitecustomize.py; python -c "$REPORT"'
    job = user.run(command, env={"PYTHONPATH": "own", "REPORT": REPORT})
    hooked, own, path = json.loads(user.lines(job)[0])
    assert (hooked, own) == (True, 7)
    assert not any("generated" in entry for entry in path)


def test_python_starts_in_silence(site):
    assert site.lines(site.run("python -c 'print(1)'")) == ["1"]
