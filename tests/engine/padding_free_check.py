"""Runs in the engine's environment. Prints how far the padding-free path is from the model's own, for each case."""

import copy
import json

import torch
from peft import LoraConfig, get_peft_model
from trainshed_engine.model_shape import UNPADDED_TYPES
from trainshed_engine.speed import speed_up
from trainshed_engine.trained_logits import only_trained_positions
from transformers import AutoConfig, AutoModelForCausalLM

SHAPE = {"vocab_size": 97, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4, "head_dim": 8}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "initializer_range": 0.2}


def make_batch():
    """Rows that share a beginning, part of it or all of it, on either side of the blocks' edges, trained in patches."""
    opening, tail = torch.randint(1, 97, (70,)), torch.randint(1, 97, (80,))
    rows = [torch.cat([opening, tail]), torch.cat([opening[:9], tail[:30]]), tail[:3], opening[:40], opening[:40]]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return ids, (ids > 0).long(), ids.where((ids > 0) & (torch.rand(ids.shape) < 0.6), -100)


def row_scores(logits, labels):
    return torch.nn.functional.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:], reduction="none").sum(1)


def outcome(model, batch, stage, *, shorten):
    ids, mask, labels = batch

    def loss_of(labels):
        if stage == "sft":
            return model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss
        scores = row_scores(model(input_ids=ids, attention_mask=mask, use_cache=False).logits, labels)
        return (scores * torch.arange(1, len(ids) + 1)).sum()

    if shorten:
        with only_trained_positions(model, labels, keep_rows=stage != "sft") as fewer:
            loss = loss_of(fewer)
    else:
        loss = loss_of(labels)
    loss.backward()
    return loss, torch.cat([weights.grad.flatten() for weights in model.parameters() if weights.requires_grad])


def compare(model_type, stage, *, in_blocks=True, lora=True, checkpointing=False):
    torch.manual_seed(0)
    plain = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SHAPE))
    for name, weights in plain.named_parameters():
        if "norm" in name or "bias" in name:
            weights.data += torch.randn_like(weights) / 4
    if lora:
        plain = get_peft_model(
            plain, LoraConfig(r=4, lora_alpha=12, target_modules="all-linear", init_lora_weights=False)
        )
    fast, batch = copy.deepcopy(plain), make_batch()
    if checkpointing:
        fast.gradient_checkpointing_enable()
    speed_up(fast, stage, in_blocks=in_blocks)
    computed = []
    hook = fast.get_input_embeddings().register_forward_hook(lambda _, inputs, __: computed.append(inputs[0].numel()))
    loss, gradient = outcome(plain.train(), batch, stage, shorten=False)
    fast_loss, fast_gradient = outcome(fast.train(), batch, stage, shorten=True)
    hook.remove()
    prompts = {"input_ids": batch[0][:, :6].flip(1), "attention_mask": batch[1][:, :6].flip(1), "max_new_tokens": 4}
    return {
        "loss": abs(fast_loss / loss - 1).item(),
        "gradient": ((fast_gradient - gradient).norm() / gradient.norm()).item(),
        "tokens": computed[0],
        "generates_alike": torch.equal(plain.eval().generate(**prompts), fast.eval().generate(**prompts)),
    }


cases = {model_type: compare(model_type, "sft") for model_type in UNPADDED_TYPES}
cases |= {
    f"{model_type}, attending as on a GPU": compare(model_type, "dpo", in_blocks=False) for model_type in UNPADDED_TYPES
}
cases["all weights"] = compare("llama", "sft", lora=False)
cases["checkpointing"] = compare("llama", "dpo", checkpointing=True)
print(json.dumps(cases))
