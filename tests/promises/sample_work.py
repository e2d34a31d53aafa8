"""What a small team does on a server, so that its home holds one of nearly everything."""

import json
import subprocess

from tests.checkpoints.writers import trainer_files, write
from tests.harness import Colleague, eventually
from tests.promises.release import PASSWORD, SECRET
from trainshed.engine.environment import default_root, detect_accelerator, ensure

COLOURS = {"grass": "green", "sky": "blue", "snow": "white", "coal": "black"}
MAKE_MODEL = f"""
import sys, torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

words = ["<unk>", "<end>", "<user>", "<assistant>", "<system>", *{[*COLOURS, *COLOURS.values()]}, *map(str, range(12))]
core = Tokenizer(models.WordLevel({{word: number for number, word in enumerate(words)}}, unk_token="<unk>"))
core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>", eos_token="<end>", pad_token="<unk>")
tokenizer.add_special_tokens({{"additional_special_tokens": words[2:5]}})
tokenizer.chat_template = (
    "{{% for m in messages %}}<{{{{ m.role }}}}> {{{{ m.content }}}}<end>{{% endfor %}}"
    "{{% if add_generation_prompt %}}<assistant> {{% endif %}}"
)
torch.manual_seed(0)
LlamaForCausalLM(LlamaConfig(
    vocab_size=len(words), hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2,
    max_position_embeddings=128, initializer_range=0.3, eos_token_id=1, pad_token_id=0, bos_token_id=None,
)).save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""
TRAIN = r"""
echo "attempt $TRAINSHED_ATTEMPT of a job called 训练, with $*"
for step in 1 2 3; do
    echo "{\"step\": $step, \"total_steps\": 3, \"loss\": 0.$((9 - step))}" >> "$TRAINSHED_METRICS_FILE"
    echo "step $step: accuracy=0.$step"
done
echo '{"step": 4, "loss": NaN}' >> "$TRAINSHED_METRICS_FILE"
mkdir -p "$TRAINSHED_OUTPUT_DIR/empty" && echo result > "$TRAINSHED_OUTPUT_DIR/result.txt"
"""
PAUSE = r"""
if [ "$TRAINSHED_ATTEMPT" != 1 ]; then echo "resumed from $(cat "$TRAINSHED_RESUME_FROM/step")"; exit; fi
cp -r checkpoint-7 "$TRAINSHED_OUTPUT_DIR/" && echo saved && sleep 600
"""


def do_sample_work(site):
    """Returns the ids of the jobs by their part, and the member's token."""
    client, code = site.client, site.cwd / "code"
    write(code, {"train.sh": TRAIN.encode(), "pause.sh": PAUSE.encode()})
    write(code / "checkpoint-7", trainer_files(7) | {"step": b"7"})

    client.tenants.create("visitors")
    client.projects.create("vision")
    client.queues.create("research", tenants=["default"], weight=2, max_cpu=4)
    client.flavors.create("small", cpu=0.5, memory="256Mi")
    client.policies.update("default", "vision", max_replicas=4)
    client.topics.create("team")
    client.secrets.set("sample", SECRET, project="default")
    member = Colleague(site.address.url, client.users.create("member", tenant="default").token, "default")
    client.users.set_password("member", PASSWORD)
    client.algorithms.create("trainer", {"kind": "training", "code": str(code), "command": "bash train.sh"})

    jobs = {"finetune": _fine_tune(site)}
    from_algorithm = {"algorithm": "trainer", "name": "训练 1", "hyperparameters": {"lr": 3e-4}, "project": "vision"}
    jobs["succeeded"] = member.finish(member.client.jobs.create(from_algorithm | {"replicas": 2, "flavor": "small"}))
    jobs["failed"] = site.run("echo about to fail; no-such-program", retries=1, name="failed")
    jobs["released"] = client.jobs.release(site.run("echo in the bin", name="released").id)
    paused = site.submit("bash pause.sh", code=str(code), name="stopped")
    eventually(lambda: "saved" in site.lines(paused))
    jobs["stopped"] = site.finish(client.jobs.stop(paused.id))

    jobs["finetune"] = site.finish(jobs["finetune"])
    assert jobs["finetune"].status == "succeeded", site.lines(jobs["finetune"])
    jobs["evaluation"] = site.finish(client.jobs.get(jobs["finetune"].evaluation_job))
    client.models.save(jobs["finetune"].id, name="colours", description="Tuned on model-written rows.")

    client.nodes.update("local", cordoned=True)
    shows_secret = 'bash train.sh && printf %s "$SAMPLE" > "$TRAINSHED_OUTPUT_DIR/secret"'
    jobs["waiting"] = member.submit(shows_secret, code=str(code), secrets={"SAMPLE": "sample"}, queue="research")
    statuses = [job.status for job in jobs.values()]
    assert statuses == ["succeeded", "succeeded", "failed", "succeeded", "stopped", "succeeded", "queued"], jobs
    return {part: job.id for part, job in jobs.items()}, member.token


def _fine_tune(site):
    base = site.cwd / "base"
    subprocess.run([ensure(default_root(), detect_accelerator(), print), "-c", MAKE_MODEL, base], check=True)
    site.client.models.add("base", base)
    for name, numbers in (("colours", range(10)), ("unseen", range(10, 12))):
        rows = [{"prompt": f"{n} {thing}", "completion": colour} for n in numbers for thing, colour in COLOURS.items()]
        (site.cwd / f"{name}.jsonl").write_text("\n".join([*map(json.dumps, rows), '{"prompt": "no answer"}']))
        site.client.datasets.add(name, site.cwd / f"{name}.jsonl", skip_invalid=True)
    return site.client.jobs.create(
        {
            "kind": "finetune",
            "name": "finetune",
            "model": "base",
            "dataset": "colours",
            "resources": {"cpu": 1, "gpu": 0},
            "parameters": {"epochs": 4, "learning_rate": 0.03, "batch_size": 4, "lora_rank": 2, "val_size": 0.1},
            "keep_checkpoints": 1,
            "evaluate": {"dataset": "unseen", "metrics": ["accuracy", "perplexity"]},
        }
    )
