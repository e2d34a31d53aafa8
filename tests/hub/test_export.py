"""A member tunes a model of the hub, saves it, and exports it, with the real engine and confined."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.engine.jobs import COLOURS, COMMON, Job, chat, refusal, source, write_lines
from tests.harness import Site, eventually
from trainshed.spec.errors import Conflict

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

ROWS = [
    chat(f"{number} {thing}", colour, system="Colour?") for thing, colour in COLOURS.items() for number in range(50)
]
#: Late enough to read today's tokenizer.json, and too early for chat_template.jinja.
TRANSFORMERS_4 = ("transformers==4.46.3", "tokenizers==0.20.3", "huggingface_hub==0.36.2")

ANSWER = """
import json, sys, torch, transformers
from transformers import AutoModelForCausalLM, AutoTokenizer
results = []
for folder, adapter in json.loads(sys.argv[1]):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder).float()
    if adapter:
        from peft import PeftModel
        model = PeftModel.from_pretrained(model, adapter)
    turns = [{"role": "system", "content": "Colour?"}, {"role": "user", "content": "7 snow"}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(prompt, return_tensors="pt")
    answer = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs["input_ids"].shape[1]:]
    results.append([tokenizer.decode(answer), model(**inputs).logits[0, :, :20].flatten().tolist()])
print(json.dumps([transformers.__version__, results]))
"""
FORGET_THE_ADAPTER = """
import sys
from trainshed_engine import entry, export

def sabotaged(config):
    from peft.tuners.lora import Linear
    Linear.merge = lambda *_, **__: None
    export.export(config)

sys.exit(entry.run(sabotaged))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, tiny_model, program):
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("export")).start("--cpus=2", "--gpus=0")
    base = shutil.copytree(tiny_model, site.cwd / "base")
    config = json.loads((base / "config.json").read_text())
    config["rope_parameters"]["rope_theta"] = 50.0  # far from the default, which transformers 4 falls back on
    (base / "config.json").write_text(json.dumps(config))
    site.client.models.add("tiny", base, share="platform")
    yield site
    site.close()


@pytest.fixture(scope="module")
def member(site):
    """Has the adapter `colours`, whose job is gone."""
    member = site.colleague()
    member.client.datasets.add("colours", write_lines(site.cwd / "rows.jsonl", ROWS))
    parameters = {"epochs": 2, "learning_rate": 0.01, "batch_size": 4}
    job = tune(member, "tiny", parameters=parameters, evaluate=True, keep_checkpoints=1)
    losses = next(each for each in member.client.jobs.metrics(job.id).series if each.name == "eval_loss")
    best = min(zip(losses.values, losses.steps, strict=True))[1]
    kept = member.client.checkpoints.list(job.id).items
    assert {each.step: each.best for each in kept} == {losses.steps[-1]: False, best: True}
    site.cli("checkpoint", "save", job.id, "best", "--name", "colours", "--field", "paint", env=member.env)
    succeeded(member, member.client.jobs.get(job.evaluation_job))
    member.client.jobs.release(job.id)
    member.client.jobs.purge(job.id)
    return member


@pytest.fixture(scope="module")
def transformers_4(request):
    folder = request.config.cache.mkdir("-".join(TRANSFORMERS_4))
    if not (folder / "transformers").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", folder]
        subprocess.run([*pip, *TRANSFORMERS_4], check=True)
    return folder


def succeeded(user, job):
    job = user.client.jobs.wait(job.id, timeout_seconds=600)
    assert job.status == "succeeded", "\n".join([job.message, *user.lines(job)])
    return job


def tune(user, model, **fields):
    spec = {"kind": "finetune", "model": model, "dataset": "colours", "resources": {"cpu": 1}} | fields
    return succeeded(user, user.client.jobs.create(spec))


def answers(python, *models, path=""):
    env = {"PYTHONPATH": str(path), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
    command = [python, "-c", ANSWER, json.dumps(models, default=str)]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


def test_the_card_keeps_what_the_job_knew(member):
    model = member.client.models.get("colours")
    assert (model.type, model.base, model.architecture) == ("adapter", "default:tiny@1", "llama")
    assert (model.task, model.origin.dataset, model.origin.settings["epochs"]) == ("classification", "colours@1", 2)
    assert model.origin.evaluation["verdict"] == "better"
    assert not [file for file in model.files if file.name.startswith(("optimizer", "trainer_"))]
    facts = (model.origin.job, model.origin.dataset_sha256, model.files[0].sha256, "eval_loss", "better", "paint")
    assert all(fact in model.card for fact in facts)


def test_an_export_survives_the_server_and_answers_alike_in_transformers_4_and_5(
    site, member, engine_python, transformers_4, tmp_path
):
    job, port = member.client.models.export("colours"), site.address.url.rpartition(":")[2]
    eventually(lambda: member.status(job) == "running")
    site.kill()
    eventually(lambda: (site.home.jobs / job.id / "output/export.json").exists(), 600)
    site.cli("server", "start", f"--port={port}", "--cpus=2", "--gpus=0")
    succeeded(member, job)
    merged, lora = tmp_path / "merged", member.client.models.download("colours", tmp_path / "lora").folder
    model = member.client.models.download("colours-merged", merged).model

    assert (model.versions, model.type, model.origin.export["dtype"]) == ([1], "fine-tuned", "bfloat16")
    assert [each.kind for each in model.origin.lineage] == ["model", "job", "model"]
    assert "vllm serve . " in (merged / "README.md").read_text()
    assert 'PARAMETER stop "<|im_end|>"' in (merged / "Modelfile").read_text()
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in (site.home.jobs / job.id / "output/model").iterdir())
    new, (original, in_5) = answers(engine_python, (site.cwd / "base", lora), (merged, None))
    old, (in_4,) = answers(engine_python, (merged, None), path=transformers_4)
    assert (old[0], new[0]) == ("4", "5")
    assert original[0] == in_5[0] == in_4[0] == "white<|im_end|>"
    assert in_5[1] == pytest.approx(original[1], abs=0.25)
    assert in_4[1] == pytest.approx(in_5[1], abs=0.01)


def test_qlora_outlives_the_job_that_made_its_base_and_exports_merged_and_alone(site, member, tmp_path):
    full = tune(member, "colours", method="full", overrides={"max_steps": 1})
    settings = {"max_steps": 2, "learning_rate": 0.01, "default_system": "Be brief."}
    job = tune(member, None, continue_from={"job": full.id, "checkpoint": 1}, method="qlora", overrides=settings)
    with pytest.raises(Conflict, match=f"base of the adapter of job {job.id}"):
        member.client.checkpoints.delete(full.id, 1)
    lineage = member.client.models.save(job.id, name="colours").origin.lineage
    assert [each.reference for each in lineage[:3]] == [job.id, full.id, "colours@1"]
    for each in (job, full):
        member.client.jobs.release(each.id)
        member.client.jobs.purge(each.id)
    jobs = [member.client.models.export("colours", **each) for each in ({"dtype": "float32"}, {"adapter_only": True})]
    rival = site.colleague(tenant=member.tenant).client.models
    rival.add("colours-adapter", "some/repository")
    refused = member.client.jobs.wait(jobs[1].id, timeout_seconds=600)
    assert (refused.end_reason, "someone else" in refused.message) == ("upload_failed", True)
    rival.delete("colours-adapter")
    member.client.outputs.retry_upload(refused.id)
    merged, alone = (member.client.models.exported(succeeded(member, job).id) for job in jobs)

    assert merged.origin.export["error"] < 1e-3 < 0.1 < merged.origin.export["adapter_effect"]
    member.client.models.download(merged.reference, tmp_path)
    assert all("Be brief." in (tmp_path / name).read_text() for name in ("chat_template.jinja", "Modelfile"))
    assert (alone.reference, alone.is_adapter) == ("colours-adapter@2", True)
    assert alone.size_bytes > merged.size_bytes / 2  # it has a copy of the base, in 16 bits or more
    assert "--enable-lora" in alone.card


def test_another_base_of_the_same_shape_is_refused(site, member, tmp_path):
    """Row 25 of the faults."""
    weights = shutil.copytree(site.cwd / "base", tmp_path / "twin") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\x01\x01")
    models = member.client.models
    models.add("twin", tmp_path / "twin")
    models.add("travelled", models.download("colours@1", tmp_path / "lora").folder, base="twin")
    for job in (models.export("colours@1", base="twin", save_as="wrong"), models.export("travelled", save_as="wrong")):
        assert member.finish(job).status == "failed"
        assert "was trained on other weights" in member.lines(job)[-1]
    assert member.client.models.list(search="wrong").items == []


def test_a_merge_that_loses_the_adapter_is_caught(site, member, engine_python, tmp_path):
    lora, job = member.client.models.download("colours@1", tmp_path / "lora").folder, Job(engine_python, tmp_path)
    config = {"model": source(site.cwd / "base", lora), "adapter_only": False, "dtype": "auto", "template": None}
    (tmp_path / "config.json").write_text(json.dumps(COMMON | config | {"output_dir": str(job.output)}))
    result = job.run([engine_python, "-c", FORGET_THE_ADAPTER, tmp_path / "config.json"])
    assert "does not answer as the original does" in refusal(result)
    assert "In float32" in result.stdout
    assert list(job.output.iterdir()) == []
