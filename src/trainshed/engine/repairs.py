"""Every repair to LLaMA-Factory 0.9.5, each with its reason. tests/engine/test_repairs.py tests them.

Call `prepare_stage`, or else `apply_repairs`, before importing anything of it.
"""

import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from .errors import JobError
from .recipe import PPO_TRL, PPO_TRL_FOLDER

_STAGES = ("pt", "sft", "dpo", "kto", "rm", "ppo")


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a function or a method by one that is given the usual one as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        usual = getattr(owner, name)
        setattr(
            owner, name, functools.wraps(usual)(lambda *arguments, **options: wrapper(usual, *arguments, **options))
        )

    return replace


@functools.cache
def apply_repairs() -> None:
    """Those that every use of a model needs."""
    _do_without_torchaudio()
    _keep_placeholders_in_text()
    _write_system_turn_once()
    _import_quantizer_only_when_used()


def prepare_stage(stage: str, *, scores_text: bool = False) -> None:
    if stage == "ppo":
        _use_old_trl()
    _import_one_stage(stage)
    apply_repairs()
    if not scores_text:
        _skip_text_scoring()


def repair_training(stage: str, device: str, number_type: str) -> None:
    if device == "cpu":
        _load_weights_as(number_type)
        _keep_quantized_layers_trainable()
    _validate_last_step_once()
    if stage == "rm":
        _resume_reward_model()
    if stage == "ppo":
        _restore_stop_tokens()
        _name_ppo_tokenizer()
        _unfreeze_policy()
        _use_given_reference()
        _follow_number_type_in_ppo(number_type)
        _score_answers_as_trained()
        _hide_ppo_progress_bar()


def _do_without_torchaudio() -> None:
    """It imports torchaudio on every path and uses it only for audio; torchaudio does not load beside a CPU torch."""
    import transformers

    # transformers remembers this answer, and so does not mistake the empty module for the real one.
    if not transformers.utils.is_torchaudio_available():
        sys.modules["torchaudio"] = types.ModuleType("torchaudio")


def _keep_placeholders_in_text() -> None:
    """It fills in a user's text and then `{{idx}}`, so an `{{idx}}` within that text would become a number."""
    from llamafactory.data.formatter import StringFormatter

    @around(StringFormatter, "apply")
    def _(usual: Any, self: Any, **values: str) -> Any:
        return usual(self, **dict(sorted(values.items(), key=lambda item: item[0] == "content")))


class _EmptySystemPrompt(str):
    """Counts as given, so that its turn is written."""

    def __bool__(self) -> bool:
        return True


def _write_system_turn_once() -> None:
    """Some chat templates write a system turn even without a system prompt. It takes that for part of the user's,
    and so would repeat it before every question, and after a real system prompt."""
    from llamafactory.data import template

    @around(template, "parse_template")
    def _(usual: Any, tokenizer: Any) -> Any:
        parsed = usual(tokenizer)
        (system,), (user,) = parsed.format_system.slots, parsed.format_user.slots
        empty = system.replace("{{content}}", "")
        if not parsed.default_system and empty not in ("", system) and user.startswith(empty):
            parsed.format_user.slots = parsed.format_observation.slots = [user.removeprefix(empty)]
            parsed.default_system = _EmptySystemPrompt()
        return parsed


def _import_quantizer_only_when_used() -> None:
    """For every adapter, peft imports bitsandbytes, and so torch's compiler, to ask whether a layer is one of its own:
    an eighth of the start. A model that has such a layer has imported it already."""
    from peft.tuners.lora import model

    model.is_bnb_available = model.is_bnb_4bit_available = lambda: "bitsandbytes" in sys.modules


def skip_dataset_fingerprints() -> None:
    """To name a file in a cache that ends with the process, `datasets` hashes the whole tokenizer for every dataset."""
    from datasets import arrow_dataset

    arrow_dataset.update_fingerprint = lambda *_: os.urandom(8).hex()


def _use_old_trl() -> None:
    """Its PPO is written for trl 0.9.6, while it refuses to be imported beside any trl before 0.18."""
    sys.path.insert(0, os.path.join(sys.prefix, PPO_TRL_FOLDER))
    os.environ["DISABLE_VERSION_CHECK"] = "1"
    if f"trl=={metadata.version('trl')}" != PPO_TRL:
        raise JobError(
            f"PPO needs {PPO_TRL}, and this image has {metadata.version('trl')}. Leave `image` out, or add it with: "
            f"pip install --no-deps --target {sys.path[0]} {PPO_TRL}"
        )


def _import_one_stage(stage: str) -> None:
    """It imports every stage's trainer. That takes time, and those of DPO and KTO do not load beside PPO's trl."""
    for other in set(_STAGES) - {stage}:
        module = sys.modules[f"llamafactory.train.{other}"] = types.ModuleType(f"llamafactory.train.{other}")
        setattr(module, f"run_{other}", None)


def _skip_text_scoring() -> None:
    """It imports jieba, nltk and so scipy.stats, which only `predict_with_generate` uses: a tenth of the start."""
    import transformers
    from llamafactory.extras import packages

    transformers.utils.is_nltk_available = lambda: False
    packages.is_jieba_available = packages.is_rouge_available = lambda: False


def _load_weights_as(number_type: str) -> None:
    """It loads weights in their stored type, whatever it is told to compute in. A processor emulates a type that it
    lacks at a small fraction of its speed, and converts any other at every step."""
    import torch
    from llamafactory.model import loader

    @around(loader, "init_adapter")
    def _(usual: Any, config: Any, model: Any, model_arguments: Any, tuning: Any, is_trainable: bool) -> Any:
        # Fully tuned weights become float32 next, and must not be rounded on the way.
        if not (is_trainable and tuning.finetuning_type == "full"):
            for weights in model.parameters():
                if type(weights) is torch.nn.Parameter:
                    weights.data = weights.data.to(getattr(torch, number_type))
        return usual(config, model, model_arguments, tuning, is_trainable)


def _keep_quantized_layers_trainable() -> None:
    """At the first validation on a processor with bfloat16, bitsandbytes repacks its 4-bit layers for a kernel that has
    no gradient. QLoRA then goes on without a word, with most of each gradient missing."""
    from llamafactory.model import loader

    @around(loader, "init_adapter")
    def _(usual: Any, config: Any, model: Any, *arguments: Any) -> Any:
        for layer in model.modules():
            if hasattr(layer, "support_avx512bf16_for_cpu"):
                layer.support_avx512bf16_for_cpu = False
        return usual(config, model, *arguments)


def _validate_last_step_once() -> None:
    """It validates once more after training, even if the last step has just been validated."""
    from transformers import Trainer

    @around(Trainer, "train")
    def _(usual: Any, self: Any, *arguments: Any, **options: Any) -> Any:
        result = usual(self, *arguments, **options)
        if any("eval_loss" in entry and entry["step"] == self.state.global_step for entry in self.state.log_history):
            self.args.do_eval = False
        return result


def load_value_head_model(model: Any, checkpoint: Path) -> None:
    """Into the model as it is, whose weights the optimizer may hold already."""
    from peft import set_peft_model_state_dict
    from safetensors.torch import load_file

    set_peft_model_state_dict(model.pretrained_model, load_file(checkpoint / "adapter_model.safetensors"))
    head = load_file(checkpoint / "value_head.safetensors")
    model.v_head.load_state_dict({name.removeprefix("v_head."): weights for name, weights in head.items()})


def _resume_reward_model() -> None:
    """It rewrites a reward model's checkpoints as an adapter and a value head, which its trainer cannot load."""
    from llamafactory.train.rm.trainer import PairwiseTrainer

    around(PairwiseTrainer, "_load_from_checkpoint")(
        lambda usual, self, checkpoint, model=None: load_value_head_model(self.model, Path(checkpoint))
    )


def _restore_stop_tokens() -> None:
    """PPO reads `additional_special_tokens_ids`, which tokenizers lost in transformers 5."""
    from llamafactory.train.ppo.trainer import CustomPPOTrainer

    @around(CustomPPOTrainer, "__init__")
    def _(usual: Any, self: Any, **options: Any) -> None:
        tokenizer = options["tokenizer"]
        if getattr(tokenizer, "additional_special_tokens_ids", None) is None:
            extra = tokenizer.convert_tokens_to_ids([str(token) for token in tokenizer.extra_special_tokens])
            vars(tokenizer)["additional_special_tokens_ids"] = extra
        usual(self, **options)


def _name_ppo_tokenizer() -> None:
    """PPO's trainer never sets `processing_class`, which saving reads."""
    from llamafactory.train.ppo.trainer import CustomPPOTrainer

    CustomPPOTrainer.processing_class = property(lambda self: self.tokenizer)


def _unfreeze_policy() -> None:
    """Loading the reward model's adapter freezes the policy's, so PPO would end well and have trained nothing."""
    from llamafactory.train.ppo import workflow

    @around(workflow, "create_reward_model")
    def _(usual: Any, model: Any, *arguments: Any) -> Any:
        reward_model = usual(model, *arguments)
        model.pretrained_model.set_adapter("default")
        return reward_model


def _use_given_reference() -> None:
    """PPO loads `ref_model` and then ignores it under LoRA, so a continued adapter would be pulled to the bare base."""
    from llamafactory.train.ppo.trainer import CustomPPOTrainer

    @around(CustomPPOTrainer, "__init__")
    def _(usual: Any, self: Any, **options: Any) -> None:
        usual(self, **options)
        if options["ref_model"] is not None:
            self.is_peft_model, self.optional_peft_ctx = False, contextlib.nullcontext


def _follow_number_type_in_ppo(number_type: str) -> None:
    """PPO always computes in the device's default 16-bit type: bfloat16 on any processor, float16 on any GPU."""
    import torch
    from llamafactory.train.ppo.trainer import CustomPPOTrainer

    @around(CustomPPOTrainer, "__init__")
    def _(usual: Any, self: Any, **options: Any) -> None:
        usual(self, **options)
        narrow = number_type != "float32"
        dtype = getattr(torch, number_type) if narrow else None
        self.amp_context = torch.autocast(self.current_device.type, dtype, enabled=narrow)


def _score_answers_as_trained() -> None:
    """A reward model learns to score the last token of a turn, which in many templates is a line break after the stop
    token. PPO's answers end at the stop token, so it would read a score that was never trained."""
    import torch
    from llamafactory.train.ppo.trainer import CustomPPOTrainer

    @around(CustomPPOTrainer, "__init__")
    def _(usual: Any, self: Any, **options: Any) -> None:
        usual(self, **options)
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
        _, answer = options["data_collator"].template.encode_oneturn(self.tokenizer, turns)
        stop, score = self.tokenizer.eos_token_id, self.get_rewards
        closing = torch.tensor(answer[answer.index(stop) + 1 :] if stop in answer else [], dtype=torch.long)
        self.get_rewards = lambda prompts, answers: score(
            prompts, [torch.cat([each, closing]) if each[-1] == stop else each for each in answers]
        )


def _hide_ppo_progress_bar() -> None:
    """PPO ignores `disable_tqdm`, and its bar would break into the lines of the log."""
    from llamafactory.train.ppo import trainer

    around(trainer, "tqdm")(lambda usual, steps, **_: steps)
    trainer.tqdm.write = print
