"""Every stage by every method, through a real server, each later one continuing from an earlier one.

The task: SFT teaches a tiny model to answer "good" and "bad" equally often, and the other stages to prefer "good".
"""

import json
import math
import statistics
import subprocess
from pathlib import Path

import pytest

from tests.engine.jobs import chat, write_lines
from tests.harness import Site

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(1800)]

GOOD, BAD = ({"role": "assistant", "content": word} for word in ("good", "bad"))
PROMPTS = [
    [{"role": "system", "content": "Judge."}, {"role": "user", "content": f"Item {number}?"}]
    for number in range(0, 1600, 20)
]
DATASETS = {
    "sft": [{"messages": [*prompt, answer]} for prompt in PROMPTS for answer in (GOOD, BAD)],
    "dpo": [{"messages": prompt, "chosen": GOOD, "rejected": BAD} for prompt in PROMPTS],
    "kto": [{"messages": [*prompt, answer], "label": answer is GOOD} for prompt in PROMPTS for answer in (GOOD, BAD)],
    "ppo": [{"messages": prompt} for prompt in PROMPTS],
    "unseen": [chat(f"Item {number}?", "good", system="Judge.") for number in range(5, 1600, 80)],
}
# The largest change of any matrix that both folders have, and how many did not change. A new adapter's B is zero.
COMPARE_WEIGHTS = """
import glob, json, sys
import numpy
from safetensors import deserialize

def read(folder):
    tensors = {}
    for path in glob.glob(folder + "/*model.safetensors"):
        for name, tensor in deserialize(open(path, "rb").read()):
            narrow = tensor["dtype"] == "BF16"
            values = numpy.frombuffer(tensor["data"], "<u2" if narrow else "<f4")
            tensors[name] = (values.astype("<u4") << 16).view("<f4") if narrow else values
    return {name: values for name, values in tensors.items() if "proj" in name and "lora_A" not in name}

after, before = read(sys.argv[1]), read(sys.argv[2])
print(json.dumps([bool((values != before.get(name, 0)).any()) for name, values in after.items()]))
"""


class Workshop:
    def __init__(self, site, python, model):
        self.site, self.python, self.model = site, python, model

    def run(self, **spec):
        job = self.site.client.jobs.create({"resources": {"cpu": 1, "gpu": 0}} | spec)
        job = self.site.client.jobs.wait(job.id, timeout_seconds=900)
        assert job.status == "succeeded", "\n".join(self.site.lines(job))
        return job

    def tune(self, stage, method, steps, learning_rate, overrides=None, **fields):
        start = {} if "continue_from" in fields else {"model": str(self.model)}
        parameters = {"learning_rate": learning_rate, "batch_size": 8, **fields.pop("parameters", {})}
        overrides = {"max_steps": steps, **(overrides or {})}
        fields = {"dataset": "dpo" if stage == "rm" else stage, **start, **fields}
        return self.run(
            kind="finetune", stage=stage, method=method, parameters=parameters, overrides=overrides, **fields
        )

    def series(self, job, name):
        return next(each.values for each in self.site.client.jobs.metrics(job.id).series if each.name == name)

    def assert_all_changed(self, job, since):
        after = Path(job.output_dir, "model" if job.spec["method"] == "full" else "adapter")
        changed = json.loads(subprocess.check_output([self.python, "-c", COMPARE_WEIGHTS, after, since]))
        assert changed == [True] * 14

    def report(self, job):
        evaluation = self.site.client.jobs.wait(job.evaluation_job, timeout_seconds=900)
        assert evaluation.status == "succeeded", "\n".join(self.site.lines(evaluation))
        return self.site.client.jobs.report(job.id)

    def assert_runs_under_plain_llamafactory(self, job):
        plain = Path(__file__).parents[2] / "benchmarks/finetune_plain.py"
        config, elsewhere = Path(job.output_dir, "llamafactory/config.yaml"), self.site.cwd / job.id
        changes = json.dumps({"output_dir": str(elsewhere)})
        env = self.site.env | {"OMP_NUM_THREADS": "1", "HF_DATASETS_CACHE": str(self.site.cwd / "cache")}
        result = subprocess.run([self.python, plain, config, changes], capture_output=True, text=True, env=env)
        assert result.returncode == 0, result.stderr
        history = json.loads((elsewhere / "trainer_state.json").read_text())["log_history"]
        plain_losses = [entry["loss"] for entry in history if "loss" in entry]
        assert self.series(job, "loss")[:6] == pytest.approx(plain_losses[:6], rel=0.02, abs=0.005)


@pytest.fixture(scope="module")
def shop(engine_python, tiny_model, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("stages")).start("--cpus=4", "--gpus=2")
    for name, records in DATASETS.items():
        site.client.datasets.add(name, write_lines(site.cwd / f"{name}.jsonl", records))
    yield Workshop(site, engine_python, tiny_model)
    site.close()


def assert_sft_learned(shop, job):
    losses = shop.series(job, "eval_loss")
    # The answer is a toss of a coin, and the two tokens after it are certain.
    assert min(losses) < 2 * math.log(2) / 3 < 5 < losses[0]
    shop.assert_all_changed(job, shop.model)


def assert_preference_learned(shop, job, since, neutral_loss):
    losses, margins = shop.series(job, "eval_loss"), shop.series(job, "eval_reward_margin")
    # The reference is the model that the job began with, whatever that was made of.
    assert losses[0] == pytest.approx(neutral_loss, abs=0.01)
    assert losses[-1] < losses[0] - 0.02
    assert margins[-1] > margins[0] + 0.1
    shop.assert_all_changed(job, since)


def assert_rm_and_ppo_learned(shop, method, sft, **ppo_fields):
    rm = shop.tune("rm", method, 12, 3e-3)
    assert shop.series(rm, "eval_loss")[-1] < shop.series(rm, "eval_loss")[0] / 2
    assert shop.series(rm, "eval_accuracy")[-1] == 1
    shop.assert_all_changed(rm, shop.model)

    settings = {"max_new_tokens": 3, "ppo_epochs": 2, "lr_scheduler_type": "constant"}
    fields = {"continue_from": sft.id, "reward_model": rm.id, "parameters": {"batch_size": 16}, **ppo_fields}
    ppo = shop.tune("ppo", method, 8, 2e-3, settings, **fields)
    rewards = shop.series(ppo, "reward")
    assert statistics.mean(rewards[-3:]) > rewards[0] + 1, rewards
    shop.assert_all_changed(ppo, Path(sft.output_dir, "adapter"))
    assert {path.name for path in Path(ppo.output_dir).glob("checkpoints/checkpoint-*")} == {
        "checkpoint-6",
        "checkpoint-8",
    }
    return ppo


def test_lora_in_all_five_stages(shop):
    sft = shop.tune("sft", "lora", 40, 1e-2)
    assert_sft_learned(shop, sft)

    dpo = shop.tune("dpo", "lora", 12, 3e-3, continue_from=sft.id, evaluate=True)
    assert_preference_learned(shop, dpo, Path(sft.output_dir, "adapter"), math.log(2))
    assert shop.report(dpo).metrics["accuracy"].value >= 90
    shop.assert_runs_under_plain_llamafactory(dpo)

    kto = shop.tune("kto", "lora", 12, 3e-3, continue_from={"job": sft.id, "checkpoint": 30})
    assert_preference_learned(shop, kto, Path(sft.output_dir, "checkpoints/checkpoint-30"), 0.5)

    assert_rm_and_ppo_learned(shop, "lora", sft)

    # Full tuning takes the adapter merged into its base.
    full = shop.tune("dpo", "full", 12, 1e-3, continue_from=sft.id)
    assert_preference_learned(shop, full, Path(full.output_dir, "base"), math.log(2))


def test_qlora_in_all_five_stages(shop):
    sft = shop.tune("sft", "qlora", 40, 1e-2)
    assert_sft_learned(shop, sft)
    assert "quantization_bit: 4" in Path(sft.output_dir, "llamafactory/config.yaml").read_text()
    for stage, neutral_loss in (("dpo", math.log(2)), ("kto", 0.5)):
        job = shop.tune(stage, "qlora", 12, 3e-3, continue_from=sft.id)
        assert_preference_learned(shop, job, Path(sft.output_dir, "adapter"), neutral_loss)
    ppo = assert_rm_and_ppo_learned(shop, "qlora", sft, evaluate={"dataset": "unseen"})
    assert shop.report(ppo).metrics["accuracy"].value >= 90


def test_full_tuning_in_sft_and_kto_on_several_processes(shop):
    # The GPUs are declared, not present, so each one's process trains on the CPU.
    sft = shop.tune("sft", "full", 30, 3e-3, resources={"cpu": 2, "gpu": 2}, parameters={"batch_size": 4})
    assert_sft_learned(shop, sft)
    assert "Steps: 30 of 8 rows" in "\n".join(shop.site.lines(sft))

    kto = shop.tune("kto", "full", 12, 1e-3, continue_from=sft.id, replicas=2, evaluate={"dataset": "unseen"})
    assert_preference_learned(shop, kto, Path(sft.output_dir, "model"), 0.5)
    assert any(line.endswith("in 2 processes.") for line in shop.site.lines(kto))
    assert shop.report(kto).metrics["accuracy"].value >= 90
