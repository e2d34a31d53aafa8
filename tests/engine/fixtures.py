"""Session fixtures for every test that needs the engine."""

import subprocess

import pytest

from trainshed.engine.environment import default_root, detect_accelerator, ensure

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAKE_TINY_MODEL = f"""
import sys, torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

tokenizer = AutoTokenizer.from_pretrained("{TOKENIZER}")
torch.manual_seed(0)
model = LlamaForCausalLM(LlamaConfig(
    vocab_size=len(tokenizer), hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4,
    max_position_embeddings=512, initializer_range=0.1, tie_word_embeddings=False,
    bos_token_id=tokenizer.bos_token_id, eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id,
))
# LoRA leaves the output layer alone, and small weights there could never make one token much likelier than the rest.
torch.nn.init.normal_(model.lm_head.weight, std=0.3)
model.to(torch.bfloat16).save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""


@pytest.fixture(scope="session")
def engine_python():
    """The engine's Python, in the user's cache. The first use builds it, which takes minutes."""
    return ensure(default_root(), detect_accelerator(), print)


@pytest.fixture(scope="session")
def tiny_model(engine_python, tmp_path_factory):
    """A folder with a random two-layer Llama, SmolLM2's tokenizer and a context of 512 tokens.

    It learns a few one-word answers in about 40 steps at a learning rate of 0.01.
    """
    folder = tmp_path_factory.mktemp("tiny-model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        subprocess.run([engine_python, "-c", MAKE_TINY_MODEL, folder], check=True)
    return folder
