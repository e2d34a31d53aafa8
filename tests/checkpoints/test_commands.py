import csv
import io

import pytest

from tests.checkpoints.writers import trainer_files, write
from tests.harness import eventually, until_exists
from trainshed.spec.errors import Conflict, Forbidden

#: Saves `saved/checkpoint-N` as the Trainer would, for each N=VALIDATION_LOSS.
SAVE = """
save() { for each in "$@"; do
    echo "{\\"step\\": ${each%=*}, \\"val_loss\\": ${each#*=}, \\"=1+1\\": -1}" >> "$TRAINSHED_METRICS_FILE"
    cp -r "saved/checkpoint-${each%=*}" "$TRAINSHED_OUTPUT_DIR"
done; }
"""


@pytest.fixture
def code(tmp_path):
    for step in (10, 20, 30, 40):
        write(tmp_path / "code" / "saved" / f"checkpoint-{step}", trainer_files(step))
    return str(tmp_path / "code")


def steps(user, job):
    return [each.step for each in user.client.checkpoints.list(job.id).items]


def test_list_export_download_and_delete(site, code):
    tear = "; truncate -s 5 $TRAINSHED_OUTPUT_DIR/checkpoint-40/optimizer.pt"
    job = site.run(f"{SAVE} save 10=0.9 20=0.2 30=NaN 40=0.1{tear}", code=code)

    listed = site.json("checkpoint", "list", job.id)
    assert [(each["step"], each["best"], each["metrics"]["val_loss"]) for each in listed["items"]] == [
        (10, False, 0.9),
        (20, True, 0.2),
        (30, False, "NaN"),
    ]
    assert listed["items"][0]["size_bytes"] == sum(map(len, trainer_files(10).values()))
    shown = site.cli("checkpoint", "list", job.id)
    assert [line.split()[0] for line in shown.stdout.splitlines() if line.endswith("best")] == ["20"]
    assert "checkpoint-40 is not complete: optimizer.pt is cut short" in shown.stderr

    table = list(csv.DictReader(io.StringIO(site.cli("checkpoint", "list", job.id, "--csv").stdout.lstrip("\ufeff"))))
    assert [(row["step"], row["best"], row["'=1+1"]) for row in table][:2] == [
        ("10", "false", "-1.0"),
        ("20", "true", "-1.0"),
    ]

    assert site.client.checkpoints.csv(job.id, ["val_loss"]).splitlines()[0].endswith(b'"best","val_loss"')
    assert "They have: val_loss, =1+1." in site.cli("checkpoint", "list", job.id, "--metric=los", code=2).stderr

    site.cli("checkpoint", "download", "--job", job.id, "best", "--dest", "here")
    fetched = {path.name: path.read_bytes() for path in (site.cwd / "here" / "checkpoint-20").iterdir()}
    assert fetched.keys() == trainer_files(20).keys()
    assert fetched["trainer_state.json"] == trainer_files(20)["trainer_state.json"]
    assert "is not complete" in site.cli("checkpoint", "download", job.id, "40", code=1).stderr
    assert "Those it has: 10, 20, 30." in site.cli("checkpoint", "delete", job.id, "../..", code=2).stderr

    site.cli("checkpoint", "delete", job.id, "20")
    site.client.checkpoints.delete(job.id, 40)
    assert site.client.checkpoints.get(job.id, "best").step == 10
    folder = site.home.jobs / job.id
    assert sorted(path.name for path in (folder / "output").iterdir()) == ["checkpoint-10", "checkpoint-30"]
    assert list((folder / "trash").iterdir()) == []


def test_checkpoints_of_one_step_are_told_apart_by_name(site):
    job = site.run("cd $TRAINSHED_OUTPUT_DIR; echo a > ckpt_1_gen.pt; echo b > ckpt_1_disc.pt")
    assert "output/ckpt_1_gen.pt" in site.cli("checkpoint", "download", job.id, "1", code=2).stderr
    site.client.checkpoints.download(job.id, "output/ckpt_1_disc.pt", site.cwd)
    assert {path.name: path.read_text() for path in site.cwd.iterdir()} == {"ckpt_1_disc.pt": "b\n"}


def test_a_job_keeps_its_last_and_its_best_while_it_runs_and_after(site, code, tmp_path):
    script = f"{SAVE} save 10=0.1 20=0.5 30=0.4; {until_exists(tmp_path / 'go')}; save 40=0.3"
    job = site.submit(script, code=code, keep_checkpoints=1)
    eventually(lambda: steps(site, job) == [10, 30])
    for step, need in ((30, "would resume from it"), (10, "the best")):
        with pytest.raises(Conflict, match=need):
            site.client.checkpoints.delete(job.id, step)
    (tmp_path / "go").touch()
    assert site.finish(job).status == "succeeded"
    assert steps(site, job) == [10, 40]
    assert (site.home.jobs / job.id / "user-job-dir" / "code" / "saved" / "checkpoint-20").is_dir()


def test_a_member_sees_no_path_and_deletes_only_their_own(site, code, program):
    program("bwrap")
    owner = site.colleague()
    job = owner.run(f"{SAVE} save 10=0.1", code=code)
    other = site.colleague(tenant=owner.tenant)
    assert other.client.checkpoints.get(job.id, "last").path is None
    with pytest.raises(Forbidden):
        other.client.checkpoints.delete(job.id, 10)
    owner.client.checkpoints.delete(job.id, 10)
    assert steps(owner, job) == []
