"""Runs in the engine's environment. Compares answers and readings with the model's own, taken one row at a time."""

import copy
import json

import torch
from peft import LoraConfig, get_peft_model
from trainshed_engine import decoding
from trainshed_engine.batching import Request
from trainshed_engine.likelihood import read_answers
from trainshed_engine.model_shape import UNPADDED_TYPES
from trainshed_engine.packed_linear import pack_linear_layers
from transformers import AutoConfig, AutoModelForCausalLM

SHAPE = {"vocab_size": 97, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 8}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "initializer_range": 0.3}
STOPS = [1, 2, 3, 4]
# So that these few rows take several calls to read, and outgrow their cache.
decoding._PROMPT_TOKENS_AT_ONCE["cpu"], decoding._GROWTH_TOKENS = 70, 4


def tokens(length):
    return torch.randint(5, 97, (length,)).tolist()


def alone(model, request):
    ids = list(request.prompt_ids)
    while len(ids) < len(request.prompt_ids) + request.max_new_tokens and ids[-1] not in STOPS:
        ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
    return ids[len(request.prompt_ids) :]


def log_probability(model, prompt, answer):
    loss = model(torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss
    return -loss.item() * len(answer)


def fail_beyond(rows):
    def hook(_, inputs):
        if len(inputs[0]) > rows:
            raise torch.OutOfMemoryError

    return hook


@torch.no_grad()
def compare(model_type, *, lora=False, fits_rows=100, **settings):
    torch.manual_seed(0)
    plain = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SHAPE | settings)).eval()
    if lora:
        plain = get_peft_model(plain, LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    fast, opening = copy.deepcopy(plain), tokens(9)
    if not lora and model_type in UNPADDED_TYPES:
        pack_linear_layers(fast)
    fast.generation_config.repetition_penalty, fast.generation_config.do_sample = 5.0, True
    prompts = [opening, opening, tokens(1), tokens(30), *(opening + tokens(length) for length in (1, 4, 9, 20))]
    requests = [Request(index, prompt, 6 + 2 * index) for index, prompt in enumerate(prompts)]
    with fast.get_input_embeddings().register_forward_pre_hook(fail_beyond(fits_rows)):
        found = {request.index: ids for step in decoding.decode(fast, requests, STOPS, 2**30) for request, ids in step}
    exchanges = [(prompt, tokens(1 + index)) for index, prompt in enumerate(prompts)]
    read = dict(pair for batch in read_answers(fast, exchanges) for pair in batch)
    return {
        "alike": [found[request.index] == alone(plain, request) for request in requests],
        "stopped": sum(ids[-1] in STOPS for ids in found.values()),
        "reading": max(abs(read[at].value / log_probability(plain, *each) - 1) for at, each in enumerate(exchanges)),
    }


cases = {model_type: compare(model_type) for model_type in (*UNPADDED_TYPES, "gpt2")}
cases["a sliding window"] = compare("mistral", sliding_window=8)
cases["an adapter"] = compare("llama", lora=True)
cases["an adapter, padded"] = compare("mistral", lora=True, sliding_window=8)
cases["too little memory"] = compare("llama", fits_rows=3)
print(json.dumps(cases))
