"""What a submission refuses, and what `job check` shows, for an administrator and for a confined member."""

import json
import os
import shutil

import pytest

from tests.engine.hub import TOKEN, downloads, running_hub
from tests.engine.jobs import chat, write_lines
from tests.harness import Site
from trainshed.spec.errors import InvalidInput

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

ROWS = [chat(f"Item {number}?" + " long" * 100 * (number % 10 == 0), "good", system="Judge.") for number in range(100)]
PAIR = {"chosen": {"role": "assistant", "content": "good"}, "rejected": {"role": "assistant", "content": "bad"}}
DATASETS = {
    "rows": ROWS,
    "same": ROWS[::-1],
    "partly": [*ROWS[:3], chat("New?", "good")],
    "pairs": [{"messages": row["messages"][:-1], **PAIR} for row in ROWS],
}
JOB = {"kind": "finetune", "model": "someone/tiny", "dataset": "rows", "resources": {"cpu": 1}}
MOUNTED = {"model": "/data/tiny", "mounts": [{"storage": "disk", "path": "/data"}]}


@pytest.fixture(scope="module")
def hub(tiny_model):
    with running_hub(tiny_model) as hub:
        yield hub


@pytest.fixture(scope="module")
def site(hub, tiny_model, tmp_path_factory, program):
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("check"))
    site.env |= hub.env | {"HF_HOME": str(site.cwd / "cache")}
    site.start("--cpus=4", "--gpus=0")
    site.disk = tmp_path_factory.mktemp("disk")
    shutil.copytree(tiny_model, site.disk / "tiny")
    site.cli("storage", "create", "disk", "--path", site.disk, "--tenant", "default")
    for name, records in DATASETS.items():
        site.client.datasets.add(name, write_lines(site.cwd / f"{name}.jsonl", records))
    yield site
    site.close()


@pytest.fixture(scope="module")
def member(site):
    return site.colleague(tenant="default")


def refusal(user, **changes):
    before = len(user.client.jobs.list().items)
    with pytest.raises(InvalidInput) as refused:
        user.client.jobs.create(JOB | changes)
    assert len(user.client.jobs.list().items) == before
    return refused.value.message


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"model": "someone/unknown"}, "model: The model 'someone/unknown' was not found on Hugging Face"),
        ({"model": "someone/gated"}, "is gated. Accept its terms"),
        ({"model": "modelscope://someone/private"}, "MODELSCOPE_API_TOKEN"),
        ({"stage": "dpo"}, "rows suits sft"),
        ({"dataset": "pairs"}, "pairs suits dpo and rm, but this job needs prompts with their answers"),
        ({"evaluate": {"dataset": "rows"}}, "rows@1 is the dataset that is trained on"),
        ({"evaluate": {"dataset": "same"}, "parameters": {"val_size": 0}}, "Every prompt of the evaluation set"),
        ({"resources": {"memory": "200Mi"}}, "will not fit: it needs about"),
        ({"continue_from": "nothing"}, "continue_from: No job"),
        ({"model": "/data/tiny"}, "Model path not mounted: /data/tiny. Mount the storage that holds it (disk)"),
        (MOUNTED | {"model": "/data/../etc"}, "Model path not mounted: /etc."),
        (MOUNTED | {"model": "/data/absent"}, "/data/absent does not exist"),
        (MOUNTED | {"model": "/data"}, "/data has no config.json"),
        ({"output_dir": "/data/out"}, "output_dir: /data/out lies on no mount"),
        ({"output_dir": "/data/out", "mounts": [MOUNTED["mounts"][0] | {"read_only": True}]}, "mounted read-only"),
    ],
    ids=str,
)
def test_a_submission_is_refused_with_the_cause(member, changes, complaint):
    assert complaint in refusal(member, **changes)


def test_a_path_inside_a_storage_names_that_storage(site, member):
    assert f"mounts: [{{storage: disk, path: {site.disk}}}]" in refusal(member, model=str(site.disk / "tiny"))


def test_the_server_follows_no_members_link_and_calls_no_members_address(site, member, hub, tiny_model):
    (site.cwd / "config.json").write_text('{"architectures": ["TheServersSecret"]}')
    (site.disk / "link").symlink_to(site.cwd)
    assert "TheServersSecret" in refusal(site, model=str(site.cwd))
    with pytest.raises(InvalidInput, match="/data/link does not exist"):
        member.client.jobs.check(JOB | MOUNTED | {"model": "/data/link"})

    with running_hub(tiny_model) as other:
        checked = member.client.jobs.check(JOB | {"env": other.env}).finetune
    assert other.requests == []
    assert "names its own way to the hub" in checked.left_to_job


def test_job_check_shows_everything_and_loads_no_weights(site, member, hub):
    member.client.secrets.set("hub", TOKEN)
    job = JOB | {"model": "someone/private", "secrets": {"HF_TOKEN": "hub"}, "evaluate": {"dataset": "partly"}}
    job |= {"parameters": {"cutoff_len": 64, "val_size": 0}, "resources": {"memory": "4Gi"}}
    (site.cwd / "job.json").write_text(json.dumps(job))

    shown = site.cli("job", "check", "-f", "job.json", env=member.env).stdout

    for part in (
        "Model: someone/private (6M parameters, revision aaaaaaaaaaaa)",
        "Rows: 100 for training, 0 for validation.",
        "Steps: 39 of 8 rows",
        "at the peak, of 4.0 GiB.",
        "cutoff_len cuts 10.0% of the rows",
        "  | Judge.<|im_end|>\n  | <|im_start|>user\n",
        "  | <|im_start|>assistant\n  | ⟦good<|im_end|>\n  | ⟧\n",
        "3 of the evaluation set's 4 rows are trained on, so the evaluation leaves them out.",
    ):
        assert part in shown
    assert "first step" not in shown
    assert downloads(hub, "model.safetensors") == 0
    assert not (site.cwd / "cache").exists()


def test_job_check_refuses_a_template_made_for_another_tokenizer(member):
    with pytest.raises(InvalidInput, match=r"'llama3' does not match the tokenizer .* has no <\|eot_id\|>"):
        member.client.jobs.check(JOB | MOUNTED | {"overrides": {"template": "llama3"}})


def test_a_number_in_the_overrides_reaches_the_trainer_and_junk_is_refused(site, member):
    """The job is a member's: its model comes from a mount, and its result goes to one."""
    text = "".join(
        f"{key}: {json.dumps(value)}\n" for key, value in (JOB | MOUNTED | {"output_dir": "/data/a/b"}).items()
    )
    (site.cwd / "job.yaml").write_text(f"{text}name: first\noverrides:\n  max_steps: 2\n  learning_rate: fast\n")
    refused = site.cli("job", "create", "-f", "job.yaml", env=member.env, code=2).stderr
    assert "overrides.learning_rate: 'fast' is not a number (job.yaml, line 10)" in refused

    (site.cwd / "job.yaml").write_text(f"{text}name: first\noverrides:\n  max_steps: 2\n  learning_rate: 2e-5\n")
    site.cli("run", "-f", "job.yaml", env=member.env)

    first = member.client.jobs.find("first")
    series = {each.name: each.values for each in member.client.jobs.metrics(first.id).series}
    assert series["learning_rate"][0] == 2e-5
    assert "adapter_model.safetensors" in os.listdir(site.disk / "a/b")

    later = MOUNTED | {"model": None, "continue_from": "first"}
    assert "Model path not mounted: /data/tiny" in refusal(member, **later | {"mounts": []})
    assert "in which it is 16" in refusal(member, **later, parameters={"lora_rank": 4})
    assert "was tuned from /data/tiny" in refusal(member, **later | {"model": "someone/tiny"})
    missing = later | {"continue_from": {"job": "first", "checkpoint": 9}}
    assert "no whole checkpoint at step 9. Those it has: 1, 2." in refusal(member, **missing)
    assert "Name a fine-tune with `stage: rm`" in refusal(member, stage="ppo", reward_model="first")
    checked = member.client.jobs.check(JOB | later | {"stage": "dpo", "dataset": "pairs"})
    assert (checked.spec["continue_from"], checked.spec["model"]) == ({"job": first.id}, "/data/tiny")
    assert [part.text for part in checked.finetune.example if part.trained] == ["good<|im_end|>\n"]
