"""The repairs that LLaMA-Factory 0.9.5's PPO needs, each with its reason."""

import contextlib
import os
import sys
from importlib import metadata
from typing import Annotated, Any, TypeVar

from .errors import JobError
from .patching import around
from .recipe import PPO_TRL, PPO_TRL_FOLDER

_T = TypeVar("_T")


def use_old_trl() -> None:
    """Its PPO is written for trl 0.9.6, while it refuses to be imported beside any trl before 0.18."""
    sys.path.insert(0, os.path.join(sys.prefix, PPO_TRL_FOLDER))
    os.environ["DISABLE_VERSION_CHECK"] = "1"
    if f"trl=={metadata.version('trl')}" != PPO_TRL:
        raise JobError(
            f"PPO needs {PPO_TRL}, and this image has {metadata.version('trl')}. Leave `image` out, or add it with: "
            f"pip install --no-deps --target {sys.path[0]} {PPO_TRL}"
        )
    _disarm_help_marker()


def _disarm_help_marker() -> None:
    """That trl hides fields from a help text with a marker of tyro's, which before 0.9 fails on Python 3.13."""
    from tyro import conf

    conf.Suppress = Annotated[_T, "hidden"]


def repair_ppo(number_type: str) -> None:
    _restore_stop_tokens()
    _name_ppo_tokenizer()
    _unfreeze_policy()
    _use_given_reference()
    _follow_number_type_in_ppo(number_type)
    _score_answers_as_trained()
    _hide_ppo_progress_bar()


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
