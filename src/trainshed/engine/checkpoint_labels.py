"""Gives each checkpoint of a label task its accuracy and confusion matrix."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from trainshed_hooks.trainer_saves import read_record
from transformers import TrainerCallback

from .batching import Request
from .chat_format import ChatFormat
from .confusion import FOLDER, save_matrix
from .decoding import decode
from .generation import as_answers, room_to_match
from .label_task import LabelTask
from .output import record_metrics, say, sentence
from .scoring import Answer

#: Less than a training step's activations, whose memory is free meanwhile.
_CACHE_BYTES = {"cpu": 2**28, "cuda": 2**30}


class ScoreLabels(TrainerCallback):  # type: ignore[misc]
    """It answers the validation prompts greedily, as an evaluation would, and only once the checkpoint is written.

    It gives way as soon as the job is asked to stop. The attempt that resumes then makes up for it.
    """

    def __init__(
        self, task: LabelTask, arguments: Mapping[str, Any], output: Path, is_stopping: Callable[[], bool]
    ) -> None:
        self._task, self._arguments, self._output, self._is_stopping = task, arguments, output, is_stopping
        self._chat: ChatFormat | None = None
        self._has_failed = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not state.is_world_process_zero:
            return
        for path in (self._output / FOLDER).glob("step-*.*"):
            if path.stem[5:].isdigit() and int(path.stem[5:]) > state.global_step:  # those weights are lost
                path.unlink()
        if state.global_step and not (self._output / FOLDER / f"step-{state.global_step}.json").exists():
            self.on_save(args, state, control, **given)

    def on_save(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        if not state.is_world_process_zero or self._has_failed or self._is_stopping():
            return
        if read_record(Path(args.output_dir, f"checkpoint-{state.global_step}")).get("extra"):
            return
        try:
            with _only_observing(model, args):
                answers = self._answer(model, processing_class)
            if answers is not None:
                self._record(state, answers)
        except Exception as error:  # whatever it is, it is not worth the run
            self._has_failed = True
            say(f"Warning: checkpoints get no accuracy from here on ({type(error).__name__}: {sentence(error)[:300]}).")

    def _answer(self, model: Any, tokenizer: Any) -> list[Answer] | None:
        # A copy, since setting up a template changes a tokenizer, and the trainer's is saved with each checkpoint.
        chat = self._chat = self._chat or ChatFormat("this fine-tune's", copy.deepcopy(tokenizer), self._arguments)
        chat.add_stop_tokens(model.generation_config.eos_token_id)
        limit = room_to_match(max(len(chat.tokenizer.encode(label)) for label in self._task.labels.names))
        context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**31
        exchanges = enumerate(chat.last_exchange(sample.rows[0]) for sample in self._task.samples)
        requests = [
            Request(index, prompt, min(max(limit, len(answer)), context - len(prompt)))
            for index, (prompt, answer) in exchanges
            if len(prompt) + len(answer) <= context
        ]
        answers = [Answer("", "too_long")] * len(self._task.samples)
        for finished in decode(model, requests, chat.stop_token_ids, _CACHE_BYTES[model.device.type]):
            if self._is_stopping():
                return None
            for index, answer in as_answers(chat, finished):
                answers[index] = answer
        return answers

    def _record(self, state: Any, answers: list[Answer]) -> None:
        step, references = state.global_step, (sample.references for sample in self._task.samples)
        matrix = self._task.labels.matrix(list(zip(references, answers, strict=True)))
        # LLaMA-Factory's own, which is of tokens and runs to 1, has the usual name then.
        name = "eval_label_accuracy" if self._arguments.get("compute_accuracy") else "eval_accuracy"
        record_metrics({"step": step, name: matrix["accuracy"], "eval_macro_f1": matrix["macro_f1"]})
        save_matrix(self._output, f"step-{step}", matrix)
        say(
            f"step {step:>{len(str(state.max_steps))}}/{state.max_steps}  "
            f"validation accuracy {matrix['accuracy']:.1f}%  macro-F1 {matrix['macro_f1']:.1f}%"
        )


@contextmanager
def _only_observing(model: Any, args: Any) -> Iterator[None]:
    """Leaves each layer's mode and the random generators as they were."""
    modes, device = [(layer, layer.training) for layer in model.modules()], model.device
    narrow = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else None
    model.eval()
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, narrow, enabled=narrow is not None),
        ):
            yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training
