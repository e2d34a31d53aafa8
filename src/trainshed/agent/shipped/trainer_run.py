"""One call of a Hugging Face Trainer's `train` that can be stopped at any step and carried on to the same end.

Fine-tunes and `resume: auto` both use it. Whatever was due at the step of a checkpoint and had not happened yet, such
as a validation, is written down with it, and made up for before the next step.
"""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from transformers import trainer as library

from .trainer_patches import around, replaced
from .trainer_random import DataOrder, capture, restore
from .trainer_saves import Saves, read_record
from .trainer_signal import StopSignal, any_process, sparing_loader_workers

#: What a subclass's `_maybe_log_save_evaluate` can be given by position, in whichever release has it.
_POSITIONAL = ("tr_loss", "grad_norm", "model", "trial", "epoch", "ignore_keys_for_eval", "start_time")


class _ValidationAbandoned(BaseException):
    pass


class _EndedWhileCatchingUp(BaseException):
    """The Trainer would take one more step before it looks at its flag."""


class ResumableRun:
    def __init__(self, trainer: Any, saves: Saves, stop: StopSignal, say: Callable[[str], None]) -> None:
        self._trainer, self._args, self._saves, self._stop, self._say = trainer, trainer.args, saves, stop, say
        #: Called on the first process once a checkpoint that the training asked for is whole.
        self.after_own_save: Callable[[], None] = lambda: None
        #: Whether the last step gets a checkpoint even if the training asks for none.
        self.saves_at_end = False

    def train(self, usual: Callable[[str | None], Any], checkpoint: str | None) -> Any:
        """`usual` is the Trainer's own `train`. After SIGTERM this saves, and ends the process."""
        self._checkpoint = checkpoint
        self._earlier = earlier = read_record(Path(checkpoint), self._args.process_index) if checkpoint else {}
        self._order = DataOrder(earlier)
        #: The sum of the losses since the last log: the Trainer's own, and what is still to be added to that.
        self._loss: Any = 0.0
        self._carried_loss = 0.0
        self._saved_step: int | None = None
        self._due: tuple[bool, bool] | None = None
        self._rotation: Callable[[], None] | None = None
        self._is_validating, self._is_epoch_over = False, bool(earlier.get("epoch_over"))
        self._began, self._is_end_saved = time.monotonic(), False
        try:
            with ExitStack() as patches:
                self._patch(patches)
                return usual(checkpoint)
        except _EndedWhileCatchingUp:
            return self.train(usual, str(self._saves.path(self._step)))

    def abandon_validation_if_stopped(self) -> None:
        """For slow work within a validation. Every process must call it equally often."""
        if self._is_validating and any_process(self._args, self._stop.has_come)[0]:
            raise _ValidationAbandoned

    @property
    def _step(self) -> int:
        return int(self._trainer.state.global_step)

    def _patch(self, patches: ExitStack) -> None:
        trainer, handler, order = self._trainer, self._trainer.callback_handler, self._order
        rotation = (trainer, "_rotate_checkpoints")
        for owner, name, wrapper in (
            (trainer, "_load_callback_state", self._load_callback_state),
            (trainer, "_load_optimizer_and_scheduler", _load_optimizer),
            (trainer, "_load_rng_state", lambda usual, checkpoint: order.end_skipping()),
            (trainer, "_maybe_log_save_evaluate", self._between_steps),
            (trainer, "_save_checkpoint", self._save_checkpoint),
            (trainer, "log", self._log),
            (*(rotation if hasattr(*rotation) else (library, "rotate_checkpoints")), self._put_off_rotation),
            (library, "skip_first_batches", lambda usual, *rest: order.skip(usual, int(trainer.state.epoch), *rest)),
            (_MapDatasetFetcher, "fetch", order.fetch),
            (handler, "on_train_begin", self._on_train_begin),
            (handler, "on_epoch_begin", partial(_then, order.note_epoch)),
            (handler, "on_step_begin", partial(_then, self._note_step)),
            (handler, "on_epoch_end", partial(_then, self._note_end_of_epoch)),
            (handler, "on_prediction_step", partial(_then, self.abandon_validation_if_stopped)),
            (handler, "on_save", partial(_then, self._drop_older)),
        ):
            patches.enter_context(around(owner, name, wrapper))
        patches.enter_context(sparing_loader_workers())
        patches.enter_context(replaced(self._args, "save_only_model", False))
        if self._checkpoint:
            patches.enter_context(replaced(self._args, "eval_on_start", False))

    # Stopping.

    def _note_step(self) -> None:
        self._is_epoch_over = False
        self._stop.hold()

    def _note_end_of_epoch(self) -> None:
        self._is_epoch_over = True

    def _between_steps(self, usual: Any, loss: Any, *arguments: Any, **options: Any) -> None:
        """The Trainer logs, validates and saves here, after each step and again after each epoch."""
        if self._carried_loss:
            loss += self._carried_loss
        self._loss, self._carried_loss = loss, 0.0
        act, control = partial(usual, loss, *arguments, **options), self._trainer.control
        self._order.is_paused = True
        must_stop, is_time = any_process(self._args, self._stop.has_come, self._saves.is_due)
        if must_stop and control.should_evaluate:
            self._save_and_leave(act)
        if is_time and not control.should_save:
            self._save_extra(act)
        is_slow = control.should_evaluate or control.should_save
        self._act(act)
        must_stop = must_stop or (is_slow and any_process(self._args, self._stop.has_come)[0])
        if not self._trainer.control.should_training_stop:
            if must_stop:
                self._save_and_leave(act)
        elif self.saves_at_end and self._is_epoch_over:
            self._save_extra(act)
        self._order.is_paused = False

    def _act(self, act: Callable[[], None]) -> None:
        if not self._trainer.control.should_evaluate:
            act()
            return
        generators, history = capture(gpu=True), self._trainer.state.log_history
        known, should_save, self._is_validating = len(history), self._trainer.control.should_save, True
        try:
            act()
        except _ValidationAbandoned:
            self._is_validating = False
            restore(generators)
            history[known:] = [entry for entry in history[known:] if "loss" in entry]
            self._trainer.control.should_evaluate, self._trainer.control.should_save = True, should_save
            self._save_and_leave(act)
        self._is_validating = False

    def _save_and_leave(self, act: Callable[[], None]) -> NoReturn:
        self._stop.has_come = True
        self._save_extra(act)
        if self._trainer.is_world_process_zero():
            self._say(f"Stopped by SIGTERM at step {self._step} of {self._trainer.state.max_steps}, which is saved.")
        # A launcher ends the others as soon as one has left.
        any_process(self._args)
        self._stop.leave()

    def _save_extra(self, act: Callable[[], None]) -> None:
        if self._saved_step == self._step:
            return
        control, generators = self._trainer.control, capture(gpu=True)
        self._due = control.should_evaluate, control.should_save
        control.should_evaluate, control.should_save = False, True
        with replaced(self._args, "push_to_hub", False):
            act()
        self._trainer.control.should_evaluate, self._trainer.control.should_save = self._due
        self._due = None
        restore(generators)

    def _save_checkpoint(self, usual: Any, *arguments: Any, **options: Any) -> None:
        trainer, state, path = self._trainer, self._trainer.state, self._saves.path(self._step)
        best, self._is_validating = state.best_model_checkpoint, False
        self._saves.begin(self._step)
        usual(*arguments, **options)
        if self._due is not None and state.best_model_checkpoint != best:
            state.best_model_checkpoint = best
            if self._args.should_save:
                state.save_to_json(str(path / "trainer_state.json"))
        record = {
            "extra": self._due is not None,
            "due": self._due or (False, False),
            "epoch_over": self._is_epoch_over,
            "last_of": self._length if trainer.control.should_training_stop else None,
            "loss": float(self._loss),
            "logged": (trainer._globalstep_last_logged, trainer._total_loss_scalar),
            "seconds": self._earlier.get("seconds", 0.0) + time.monotonic() - self._began,
        }
        self._saves.seal(self._step, {**record, **self._order.record()}, in_haste=self._stop.has_come)
        self._saved_step, self._is_end_saved = self._step, trainer.control.should_training_stop

    def _put_off_rotation(self, usual: Any, *arguments: Any, **options: Any) -> None:
        """Until the other processes and the callbacks have written their parts of the new checkpoint."""
        self._rotation = partial(usual, *arguments, **options)

    def _drop_older(self) -> None:
        if self._due is None and self._args.should_save:
            if self._rotation is not None:
                self._rotation()
            self.after_own_save()
        self._rotation = None
        self._saves.drop_replaced()

    # Carrying on.

    @property
    def _length(self) -> list[float]:
        """A training that has ended goes on if it is given more steps."""
        return [self._args.max_steps, self._args.num_train_epochs]

    @property
    def _had_ended(self) -> bool:
        return self._earlier.get("last_of") == self._length

    def _load_callback_state(self, usual: Any) -> None:
        usual()
        state = self._trainer.state
        # Early stopping's count, for one. The Trainer's own way would replace the script's objects.
        for callback in self._trainer.callback_handler.callbacks:
            stored = state.stateful_callbacks.get(type(callback).__name__)
            for name, value in stored.get("attributes", {}).items() if isinstance(stored, dict) else ():
                setattr(callback, name, value)
        self._loaded_step = self._step
        if self._had_ended:
            # It works out the epochs that are left from this, and would otherwise take a step beyond the last.
            state.global_step = sys.maxsize**2

    def _on_train_begin(self, usual: Any, args: Any, state: Any, control: Any) -> Any:
        trainer = self._trainer
        self._saved_step = self._loaded_step if self._checkpoint else None
        if self._checkpoint:
            state.global_step = self._loaded_step
            trainer._globalstep_last_logged, trainer._total_loss_scalar = self._earlier.get("logged", (self._step, 0.0))
        trainer.control = usual(args, state, control)
        if self._checkpoint:
            type(trainer)._load_rng_state(trainer, self._checkpoint)
            self._catch_up()
        self._order.note_training(trainer.callback_handler.train_dataloader)
        return trainer.control

    def _catch_up(self) -> None:
        trainer, args, state = self._trainer, self._args, self._trainer.state
        for callback in trainer.callback_handler.callbacks:
            if hasattr(callback, "training_bar"):  # what it prints is charted at the step that the bar shows
                callback.on_step_end(args, state, trainer.control)
        if not self._earlier:
            return
        given = {"tr_loss": torch.tensor(self._earlier["loss"], device=args.device), "model": trainer.model_wrapped}
        given.update(epoch=int(state.epoch), start_time=time.time())
        names = list(inspect.signature(library.Trainer._maybe_log_save_evaluate).parameters)[1:]
        settle = partial(trainer._maybe_log_save_evaluate, *(given.get(name) for name in names if name in _POSITIONAL))
        control = trainer.control
        (control.should_evaluate, control.should_save), control.should_log = self._earlier["due"], False
        control.should_training_stop = self._had_ended
        settle()
        if not self._is_epoch_over and (trainer.control.should_training_stop or float(state.epoch).is_integer()):
            trainer.control = trainer.callback_handler.on_epoch_end(args, state, trainer.control)
            settle()
        if trainer.control.should_training_stop and not self._had_ended:
            if not self._is_end_saved:
                # A checkpoint that the training asked for stays one.
                trainer.control.should_save = not read_record(self._saves.path(self._step)).get("extra", True)
                self._saved_step = None
                settle()
                self._save_extra(settle)
            any_process(args)
            raise _EndedWhileCatchingUp
        if self._had_ended:
            trainer._total_loss_scalar += float(self._loss)
        else:
            self._carried_loss = float(self._loss)

    def _log(self, usual: Any, logs: dict[str, float], *arguments: Any, **options: Any) -> None:
        if self._earlier and (seconds := logs.get("train_runtime")):
            logs["train_runtime"] = whole = round(seconds + self._earlier["seconds"], 4)
            for name in logs.keys() & {"train_samples_per_second", "train_steps_per_second"}:
                logs[name] = round(logs[name] * seconds / whole, 3)
        usual(logs, *arguments, **options)


def _then(after: Callable[[], None], usual: Any, *arguments: Any, **options: Any) -> Any:
    result = usual(*arguments, **options)
    after()
    return result


def _load_optimizer(usual: Any, checkpoint: str | None) -> None:
    """Several processes without GPUs call their device cpu:0, which torch.load does not know."""

    def load(torch_load: Any, *arguments: Any, map_location: Any = None, **options: Any) -> Any:
        is_cpu = getattr(map_location, "type", None) == "cpu"
        return torch_load(*arguments, map_location="cpu" if is_cpu else map_location, **options)

    with around(torch, "load", load):
        usual(checkpoint)
