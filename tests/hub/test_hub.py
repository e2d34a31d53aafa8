"""The hub through a real server, with models that are never loaded."""

import hashlib
import json
import os

import pytest

from tests.checkpoints.writers import trainer_files
from tests.harness import Site, eventually, python, until_exists
from tests.hub.folders import CONFIG, adapter, safetensors, whole_model, write_folder
from trainshed import TrainshedError

ROWS = {
    "labels": [{"prompt": f"ticket {n}", "completion": ("bill", "bug")[n % 2]} for n in range(40)],
    "prose": [{"prompt": f"Describe {n}.", "completion": f"It is the number after {n - 1}."} for n in range(40)],
}
WRITE_CHECKPOINTS = """
import json, os, pathlib, sys, time
for step in (1, 2, 3):
    folder = pathlib.Path(os.environ["TRAINSHED_OUTPUT_DIR"], f"checkpoint-{step}")
    folder.mkdir()
    for name in ("optimizer.pt", "model.pt"):
        (folder / name).write_text(f"{name} at {step}")
    with open(os.environ["TRAINSHED_METRICS_FILE"], "a") as file:
        print(json.dumps({"step": step, "val_loss": 1 / step}), file=file)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, program):

    program("bwrap")
    site = Site(tmp_path_factory.mktemp("hub"))
    site.env["HF_HUB_OFFLINE"] = "1"
    yield site.start("--cpus=2")
    site.close()


@pytest.fixture
def team(site):
    """Two members of a new tenant."""
    first = site.colleague()
    return first, site.colleague(tenant=first.tenant)


@pytest.fixture
def full_node(site):
    """Keeps whatever is submitted in the queue."""
    blocker = site.submit("sleep 1000", resources={"cpu": 2})
    eventually(lambda: site.status(blocker) == "running")
    yield
    site.stop_jobs()


def refusal(action, *arguments, **options):
    with pytest.raises(TrainshedError) as caught:
        action(*arguments, **options)
    return caught.value


def add_datasets(user, folder):
    for name, rows in ROWS.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        user.client.datasets.add(name, folder / f"{name}.jsonl")


def finetune(user, model, dataset="labels", **fields):
    return user.client.jobs.create({"kind": "finetune", "model": model, "dataset": dataset, **fields})


def names(user, **filters):
    return [model.reference for model in user.client.models.list(**filters).items if model.owner != "platform"]


def test_a_saved_checkpoint_outlives_rotation_and_its_job(site, tmp_path):
    """Row 14 of the faults."""
    go = tmp_path / "go"
    job = site.submit(python(WRITE_CHECKPOINTS, go), keep_checkpoints=1)
    eventually(lambda: site.client.checkpoints.list(job.id).items)
    saved = site.json("checkpoint", "save", job.id, "1", "--name", "first", "--share", "tenant")
    go.touch()
    site.finish(job)
    eventually(lambda: [each.step for each in site.client.checkpoints.list(job.id).items] == [3])
    assert site.client.models.save(job.id, "best", name="first").origin.metrics == {"val_loss": pytest.approx(1 / 3)}
    site.client.jobs.release(job.id)
    site.client.jobs.purge(job.id)

    got = site.json("model", "download", "first@1", "--dest", tmp_path / "got")["model"]

    assert not (site.home.jobs / job.id).exists()
    assert sorted(os.listdir(tmp_path / "got")) == ["README.md", "model.pt"]
    assert (tmp_path / "got/model.pt").read_text() == "model.pt at 1"
    listing = f"{hashlib.sha256(b'model.pt at 1').hexdigest()}  model.pt\n"
    assert got["sha256"] == saved["sha256"] == hashlib.sha256(listing.encode()).hexdigest()
    assert (got["origin"]["job"], got["origin"]["step"], got["versions"]) == (job.id, 1, [1, 2])


@pytest.mark.parametrize("plant", ["ln -s ../../attempt notes.txt", "mkfifo notes.txt"])
def test_a_link_or_a_fifo_in_a_jobs_result_is_refused(site, team, plant):
    member = team[0]
    job = member.run(f"cd $TRAINSHED_OUTPUT_DIR; mkdir final; cd final; echo w > model.pt; {plant}")
    before = set(site.home.models.glob("*"))
    assert "'notes.txt' is a link or a special file" in refusal(member.client.models.save, job.id, name="m").message
    assert set(site.home.models.glob("*")) == before


def test_a_scripts_result_is_saved_once_it_has_one(site, tmp_path):
    job = site.submit(
        f"cd $TRAINSHED_OUTPUT_DIR; echo w > final.pt; echo o > optimizer.pt; {until_exists(tmp_path / 'go')}"
    )
    assert "has no result" in refusal(site.client.models.save, job.id, name="result").message
    (tmp_path / "go").touch()
    site.finish(job)
    assert [file.name for file in site.client.models.save(job.id, name="result").files] == ["final.pt"]
    assert "checkpoint save" in refusal(site.client.models.export, job.id).message
    assert "no config.json" in refusal(site.client.models.export, "result").message


def test_a_folder_goes_up_and_comes_down_from_a_laptop(site, team, tmp_path):
    member, folder = team[0], whole_model(tmp_path / "模型")
    write_folder(folder, {"optimizer.pt": b"state", ".git/HEAD": b"x", "README.md": b"mine", "a b/#1%.txt": b"odd"})
    (folder / "tokenizer.json").symlink_to(folder / "config.json")
    added = site.json("model", "add", "模型", folder, "--field", "Banking", env=member.env)
    assert (added["reference"], added["type"], added["architecture"]) == ("模型@1", "pretrained", "llama")
    assert member.client.models.add("模型", folder).version == 1
    assert member.client.models.add("模型", whole_model(tmp_path / "other", b"new")).version == 2

    dest = tmp_path / "got"
    member.client.models.download("模型@1", dest)
    kept = ["README.md", "a b/#1%.txt", "config.json", "model.safetensors", "tokenizer.json"]
    assert sorted(str(p.relative_to(dest)) for p in dest.rglob("*") if p.is_file()) == ["MODEL_CARD.md", *kept]
    assert all((dest / name).read_bytes() == (folder / name).read_bytes() for name in kept)
    (dest / "model.safetensors").unlink()
    fetched = []
    member.client.models.download("模型@1", dest, on_file=lambda name, _: fetched.append(name))
    assert fetched == ["model.safetensors"]
    assert "already holds" in refusal(member.client.models.download, "模型@2", dest).message


def test_the_card_replaces_no_file_of_the_models(team, tmp_path):
    own = {"readme.md": b"first", "MODEL_CARD.md": b"second"}
    team[0].client.models.add("m", write_folder(whole_model(tmp_path / "m"), own))
    card = team[0].client.models.download("m", tmp_path / "got").model.card.encode()
    assert {path.name: path.read_bytes() for path in tmp_path.glob("got/*.md")} == own | {"MODEL_CARD_2.md": card}


def test_a_card_has_no_key_that_a_script_was_given(site):
    given = {"lr": 0.5, "max_tokens": 9, "hub_token": "hidden", "WANDB-API-KEY": "hidden", "password": "hidden"}
    job = site.finish(site.submit("echo w > $TRAINSHED_OUTPUT_DIR/final.pt; true", hyperparameters=given))
    saved = site.client.models.save(job.id, name="keyless")
    assert (saved.origin.settings["overrides"], "hidden" in saved.card) == ({"lr": 0.5, "max_tokens": 9}, False)


def test_a_damaged_file_is_not_saved(site, team, tmp_path):
    before = set(site.home.models.glob("*/model/model.safetensors"))
    team[0].client.models.add("m", whole_model(tmp_path / "m"))
    (stored,) = set(site.home.models.glob("*/model/model.safetensors")) - before
    stored.chmod(0o644)
    stored.write_bytes(stored.read_bytes()[:-1] + b"!")
    assert refusal(team[0].client.models.download, "m", tmp_path / "got").code == "hash_mismatch"
    assert os.listdir(tmp_path / "got") == ["config.json"]


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({"config.json": CONFIG}, {}, "holds no weights"),
        ({"config.json": b"{", "model.bin": b"w"}, {}, "config.json is damaged"),
        ({"a.safetensors": b"w", "model.safetensors.index.json": {"weight_map": {"w": "../b"}}}, {}, "is missing"),
        ({"adapter_config.json": {"base_model_name_or_path": "/x"}, "adapter_model.bin": b"w"}, {}, "--base"),
        ({"model.bin": b"w"}, {"type": "reward"}, "Use pretrained or fine-tuned"),
        ({"model.bin": b"w"}, {"share": "everyone"}, "'everyone' is not supported"),
        ({"model.bin": b"w"}, {"base": "nothing"}, "has no model 'nothing'"),
    ],
)
def test_what_is_no_model_is_refused(site, tmp_path, files, options, words):
    assert words in refusal(site.client.models.add, "bad", write_folder(tmp_path, files), **options).message


def test_a_file_name_cannot_lead_out_of_a_model(site, tmp_path):
    digest = f"sha256:{site.client.models.add('plain', whole_model(tmp_path)).files[0].sha256}"
    with site.http() as http:
        for files in (["../model.bin"], ["/model.bin"], ["model.bin", "model.bin/x"]):
            assert http.post("/models", json={"name": "x", "files": dict.fromkeys(files, digest)}).status_code == 422
        assert http.get("/models/plain/files/..%2Fmodel%2Fconfig.json").status_code == 404


def test_sharing_widens_step_by_step(site, team, tmp_path):
    (owner, colleague), stranger = team, site.colleague()
    owner.client.models.add("m", whole_model(tmp_path), base="/secret/place")
    assert (names(owner), names(colleague)) == (["m@1"], [])
    assert names(site.colleague(tenant=owner.tenant, role="manager")) == ["m@1"]
    assert refusal(colleague.client.models.add, "m", tmp_path).code == "name_taken"

    owner.client.models.update("m", share="tenant")
    assert (names(colleague), names(stranger)) == (["m@1"], [])
    assert refusal(colleague.client.models.delete, "m").code == "not_owner"
    assert refusal(owner.client.models.update, "m", share="all").code == "sharing_not_allowed"
    assert refusal(owner.client.models.update, "m", share="platform").code == "role_too_low"

    site.cli("policy", "set", "--tenant", owner.tenant, "--share-models")
    owner.client.models.update("m", share="all")
    seen = stranger.client.models.get(f"{owner.tenant}:m")
    assert (seen.reference, seen.owner, seen.project) == (f"{owner.tenant}:m@1", owner.tenant, None)
    assert "secret" not in seen.model_dump_json()
    assert refusal(stranger.client.models.update, f"{owner.tenant}:m", field="x").code == "not_owner"

    owner.client.models.update("m", share="private")
    assert refusal(stranger.client.models.get, f"{owner.tenant}:m").code == "unknown_model"
    assert [entry.action for entry in site.client.audit.list(action="model", limit=4).items][-1] == "model.add"


def test_each_fact_is_a_filter(team, tmp_path):
    member, other = team
    add = member.client.models.add
    add("bank", whole_model(tmp_path / "a"), field="Banking", task="classification", description="Sorts 工单.")
    add("qwen", whole_model(tmp_path / "b", model_type="qwen2"), type="Fine_Tuned", base="bank")
    other.client.models.add("lora", adapter(tmp_path / "c", "a/b"), share="tenant")
    for filters, expected in (
        ({"type": "adapter"}, ["lora@1"]),
        ({"type": "finetuned"}, ["qwen@1"]),
        ({"task": "classification"}, ["bank@1"]),
        ({"field": "banking"}, ["bank@1"]),
        ({"architecture": "qwen2"}, ["qwen@1"]),
        ({"owner": other.client.whoami().user}, ["lora@1"]),
        ({"share": "private"}, ["bank@1", "qwen@1"]),
        ({"scope": "mine"}, ["bank@1", "qwen@1"]),
        ({"scope": "shared"}, ["lora@1"]),
        ({"suits": "chat"}, ["lora@1", "qwen@1"]),
        ({"suits": "classification"}, ["bank@1", "lora@1", "qwen@1"]),
        ({"built_on": "bank"}, ["qwen@1"]),
        ({"built_on": "bank@2"}, []),
        ({"built_on": "a/b"}, ["lora@1"]),
        ({"search": "工单 BANK"}, ["bank@1"]),
        ({"search": "%"}, []),
    ):
        assert names(member, **filters) == expected, filters
    assert [model.name for model in member.client.models.list().items if model.may_change] == ["bank", "qwen"]


def test_the_platforms_models_serve_every_tenant_by_name(site, team, tmp_path, full_node):
    member = team[0]
    add_datasets(member, tmp_path)
    site.cli("model", "add", "offered", "some-owner/some-model", "--share", "platform", "--revision", "abc123")
    assert {"smollm2-135m", "offered"} <= {m.name for m in member.client.models.list(owner="platform").items}
    flags = ("--project", "default", "--job", "tuning", "--type", "train", "--dataset", "labels")
    job = site.json("job", "create", *flags, "--model-checkpoint", "offered", env=member.env)
    assert job["spec"]["model"] == "default:offered@1"
    assert "another tenant is queued" in refusal(site.client.models.delete, "offered").message
    assert refusal(member.client.models.delete, "offered").code == "role_too_low"
    assert refusal(member.client.models.download, "offered", tmp_path / "got").code == "no_files"


def test_a_job_is_refused_a_model_that_does_not_suit_it(team, tmp_path, full_node):
    member, colleague = team
    add_datasets(member, tmp_path)
    member.client.models.add("sorter", whole_model(tmp_path / "m"), task="classification")
    member.client.models.add("lora", adapter(tmp_path / "a"), base="sorter")
    member.client.models.add(
        "judge", adapter(tmp_path / "r", **{"value_head.safetensors": safetensors()}), base="sorter"
    )

    unsuitable = refusal(finetune, member, "sorter", "prose")
    assert (unsuitable.code, unsuitable.field) == ("unsuitable_dataset", "dataset")
    assert finetune(member, "sorter", "prose", any_task=True).spec["model"] == "sorter@1"
    assert refusal(finetune, colleague, "sorter").code == "unknown_model"
    assert finetune(member, "lora").spec["parameters"] == {"lora_rank": 4, "lora_alpha": 8}
    assert "in which it is 4" in refusal(finetune, member, "lora", parameters={"lora_rank": 8}).message
    assert "is a reward model" in refusal(finetune, member, "judge").message
    assert finetune(member, "sorter", stage="ppo", reward_model="judge").spec["reward_model"] == "judge@1"
    assert "type adapter" in refusal(finetune, member, "sorter", stage="ppo", reward_model="lora").message
    evaluation = {"kind": "evaluation", "model": "lora", "baseline": "sorter", "dataset": "labels"}
    assert member.client.jobs.create(evaluation).spec["baseline"] == "sorter@1"


def test_what_is_needed_cannot_be_deleted_and_a_version_is_never_used_again(site, team, tmp_path, full_node):
    member, models = team[0], team[0].client.models
    add_datasets(member, tmp_path)
    before = set(site.home.models.glob("*"))
    models.add("base", whole_model(tmp_path / "m"))
    models.add("lora", adapter(tmp_path / "a"), base="base")
    assert refusal(models.update, "lora", share="tenant").code == "base_not_shared"
    job = finetune(member, "lora")
    assert "base of lora@1" in refusal(models.delete, "base").message
    assert f"Job {job.id} is queued" in refusal(models.delete, "lora").message

    member.client.jobs.stop(job.id)
    models.delete("lora")
    models.add("base", whole_model(tmp_path / "n", b"other"))
    assert "has 2 versions" in refusal(models.delete, "base").message
    assert len(models.delete("base", all_versions=True).items) == 2
    assert set(site.home.models.glob("*")) == before
    assert models.add("base", tmp_path / "m").version == 3


def test_a_checkpoint_stays_while_another_job_reads_it(site, team, tmp_path, full_node):
    (member, colleague), checkpoints = team, team[0].client.checkpoints
    add_datasets(member, tmp_path)
    first = member.client.jobs.stop(finetune(member, "some/model").id)
    for step in (1, 2, 3):
        marks = {"checkpoint-is-incomplete.txt": b""} if step == 3 else {}
        write_folder(site.home.jobs / first.id / f"output/checkpoints/checkpoint-{step}", trainer_files(step) | marks)
    torn = refusal(finetune, colleague, None, continue_from={"job": first.id, "checkpoint": 3})
    assert "Those it has: 1, 2." in torn.message
    reader = finetune(colleague, None, continue_from={"job": first.id, "checkpoint": 1})

    for refused in (refusal(checkpoints.delete, first.id, 1), refusal(member.client.jobs.resume, first.id)):
        assert (refused.code, f"Job {reader.id} is queued" in refused.message) == ("checkpoint_in_use", True)
    checkpoints.delete(first.id, 2)
    colleague.client.jobs.stop(reader.id)
    checkpoints.delete(first.id, 1)
    assert checkpoints.list(first.id).items == []


def test_only_one_setting_says_how_many_checkpoints_stay(team):
    refused = refusal(finetune, team[0], "some/model", keep_checkpoints=1, overrides={"save_total_limit": 5})
    assert refused.field == "keep_checkpoints"


def test_an_export_with_another_template_or_an_unproven_base_is_refused(team, tmp_path):
    """Row 25 of the faults, as far as a submission can tell."""
    models = team[0].client.models
    models.add("base", whole_model(tmp_path / "m"))
    models.add("other", whole_model(tmp_path / "o", b"other"))
    models.add("lora", adapter(tmp_path / "a", **{"chat_format.json": {"template": "chatml"}}), base="base")
    assert refusal(models.export, "lora", template="llama3").code == "wrong_template"
    assert refusal(models.export, "lora", base="other").code == "wrong_base"
    assert "not an adapter" in refusal(models.export, "base", adapter_only=True).message
