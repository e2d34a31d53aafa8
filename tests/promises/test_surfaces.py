"""Programs that were written against a release still work."""

import json

import pytest

from tests.promises.surfaces import SURFACES, Surface, record

JOB_VARIABLES = {
    *("TRAINSHED_JOB_ID", "TRAINSHED_ATTEMPT", "TRAINSHED_OUTPUT_DIR", "TRAINSHED_TENSORBOARD_DIR"),
    *("TRAINSHED_CACHE_DIR", "TRAINSHED_METRICS_FILE", "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("MA_JOB_DIR", "MA_MOUNT_PATH", "MA_NUM_HOSTS", "MA_NUM_GPUS", "MA_VJ_NAME", "MA_TASK_NAME"),
    *("VC_TASK_INDEX", "VC_WORKER_HOSTS", "PET_NNODES", "PET_NODE_RANK"),
}


@pytest.mark.parametrize("surface", SURFACES, ids=lambda surface: surface.name)
def test_nothing_that_was_released_is_removed_or_changed(surface):
    broken = surface.breaks()
    assert not broken, "\n  ".join(["Programs would break. See docs/compatibility.md.", *broken])


def test_a_job_has_its_variables(site):
    job = site.run("compgen -e", framework="pytorch")
    assert JOB_VARIABLES - set(site.lines(job)) == set()
    job = site.run("echo $RANK of $WORLD_SIZE", roles={"master": {}, "worker": {}})
    assert [site.lines(job, replica=name) for name in ("master-0", "worker-0")] == [["0 of 2"], ["1 of 2"]]


def test_recording_takes_an_addition_and_refuses_a_break(tmp_path):
    facts = {"old": {}}
    surface = Surface("sample", facts.copy)
    with pytest.raises(FileNotFoundError):
        surface.breaks(tmp_path)
    record([surface], tmp_path)
    facts["new"] = {}
    assert surface.breaks(tmp_path) == []
    record([surface], tmp_path)

    del facts["new"]
    with pytest.raises(SystemExit, match="new: is gone"):
        record([surface], tmp_path)
    assert json.loads(surface.file(tmp_path).read_text()) == {"old": {}, "new": {}}
