"""The repairs, watched from inside a run. That PPO ends at all takes the old trl, the one stage imported, the stop
tokens, the named tokenizer and the stand-in for torchaudio.

test_finetune.py tests the others: `{{idx}}` reaches the trainer as written, and the last step is validated once.
"""

import json

import pytest

from tests.engine.jobs import Job, source

pytestmark = [pytest.mark.engine, pytest.mark.slow]

WATCH_PPO = """
import json, os, shutil, sys
from trainshed_engine import entry, finetune, preflight

def job(config):
    preflight.import_libraries(config)
    import peft, safetensors.torch, torch, transformers, trl
    from trainshed_engine.patching import around

    shutil.copytree(config["model"]["base"], config["reward_model"]["base"])
    for given in (config["model"], config["reward_model"]):
        base = transformers.AutoModelForCausalLM.from_pretrained(given["base"])
        settings = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
        peft.get_peft_model(base, settings).save_pretrained(given["adapter"])
    head = {"v_head.summary.weight": torch.randn(1, 64), "v_head.summary.bias": torch.zeros(1)}
    safetensors.torch.save_file(head, given["adapter"] + "/value_head.safetensors")

    @around(trl.PPOTrainer, "step")
    def _(usual, self, *arguments):
        types = {str(weights.dtype) for model in (self.model, self.ref_model) for weights in model.parameters()}
        self.model.pretrained_model.lm_head.register_forward_hook(lambda _, __, logits: types.add(str(logits.dtype)))
        stats, scored, prepare = usual(self, *arguments), [], self.prepare_model_inputs
        self.prepare_model_inputs = lambda prompts, answers: scored.extend(answers) or prepare(prompts, answers)
        self.get_rewards(arguments[0][:2], [torch.tensor(self.tokenizer.encode(text)) for text in ("a<|im_end|>", "a")])
        optimized = sum(len(group["params"]) for group in self.optimizer.param_groups)
        seen = {"kl": float(stats["objective/kl"]), "types": sorted(types), "optimized": optimized}
        seen["scored"] = [self.tokenizer.decode(answer) for answer in scored]
        json.dump(seen, open("seen.json", "w"))
        return stats

    finetune.finetune(config)

sys.exit(entry.run(job))
"""
GRADIENTS_AROUND_VALIDATION = """
import sys, torch
from trainshed_engine import repairs
repairs.prepare_stage("sft")
repairs.repair_training("sft", "cpu", "float32")
from llamafactory import hparams, model as loading
from llamafactory.train import tuner
assert not {"nltk", "jieba"} & {*sys.modules}

def load(**options):
    settings = hparams.ModelArguments(sys.argv[1], **options)
    return loading.load_model(tokenizer, settings, hparams.FinetuningArguments(), True)

tokenizer = loading.load_tokenizer(hparams.ModelArguments(sys.argv[1]))["tokenizer"]
load()
assert "bitsandbytes" not in sys.modules
model = load(quantization_bit=4)
assert {type(layer).__name__ for layer in model.modules() if hasattr(layer, "lora_A")} == {"Linear4bit"}
ids = torch.arange(20)[None]

def gradient():
    model.train().zero_grad()
    model(input_ids=ids, labels=ids).loss.backward()
    return torch.cat([weights.grad.flatten() for weights in model.parameters() if weights.grad is not None])

before = gradient()
with torch.no_grad():
    model.eval()(input_ids=ids)
print(before.any().item(), torch.equal(gradient(), before))
"""
ALWAYS_A_SYSTEM_TURN = r"""
import sys, transformers
from trainshed_engine.chat_format import ChatFormat
from trainshed_engine.records import Row

tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
tokenizer.chat_template = (
    "<|im_start|>system\nA fixed note.\n{{ messages[0].content if messages[0].role == 'system' }}<|im_end|>\n"
    "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
chat = ChatFormat("tiny", tokenizer, {})
exchange = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
conversations = (exchange, exchange * 2, [{"role": "system", "content": "Be brief."}, *exchange])
print([chat.departs_from_tokenizer(Row(line=1, record={"messages": turns})) for turns in conversations])
"""


def test_a_system_turn_that_the_template_always_writes_is_written_once(engine_python, tiny_model, tmp_path):
    result = Job(engine_python, tmp_path).run([engine_python, "-c", ALWAYS_A_SYSTEM_TURN, tiny_model])
    assert result.stdout.splitlines()[-1] == "[False, False, False]", result.stdout


def test_validating_leaves_the_gradients_of_qlora_whole(engine_python, tiny_model, tmp_path):
    result = Job(engine_python, tmp_path).run([engine_python, "-c", GRADIENTS_AROUND_VALIDATION, tiny_model])
    assert result.stdout.splitlines()[-1] == "True True", result.stdout


def test_ppo_trains_the_policy_against_the_model_it_began_with_in_the_type_asked_for(
    engine_python, tiny_model, tmp_path
):
    job = Job(engine_python, tmp_path)
    config = job.finetune_command(
        source(tiny_model, tmp_path / "earlier"),
        [{"messages": [{"role": "user", "content": f"Item {number}?"}]} for number in range(4)],
        stage="ppo",
        reward_model=source(tmp_path / "another-base", tmp_path / "reward"),
        overrides={"bf16": False, "max_new_tokens": 4},
    )[-1]

    result = job.run([engine_python, "-c", WATCH_PPO, config])

    assert result.returncode == 0, result.stdout
    assert "it/s" not in result.stdout
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen.pop("scored") == ["a<|im_end|>\n", "a"]
    # The model is stored in bfloat16. Two matrices on each of 14 layers, and the value head's weight and bias.
    assert seen == {"kl": pytest.approx(0, abs=1e-3), "types": ["torch.float32"], "optimized": 30}
