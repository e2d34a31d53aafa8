"""Watches LLaMA-Factory's trainer: reports its progress, and refuses a run that only looks successful."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from .chat_format import save_format_settings
from .errors import JobError
from .output import count, record_metrics, say

#: LLaMA-Factory's names for what the stages aim at beside the loss, and ours.
_OBJECTIVES = {
    "reward": "reward",
    "rewards/margins": "reward_margin",
    "rewards/accuracies": "reward_accuracy",
    "accuracy": "accuracy",
}


class ReportProgress(TrainerCallback):  # type: ignore[misc]
    """Writes each logged step and each validation to the metrics file and, as one line, to the log."""

    def __init__(self) -> None:
        self.has_begun = False

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self.has_begun = True
        trained = sum(weights.numel() for weights in model.parameters() if weights.requires_grad)
        if state.is_world_process_zero:
            together = f", in {args.world_size} processes" if args.world_size > 1 else ""
            say(f"Training {count(trained, 'parameter')} for {count(state.max_steps, 'step')}{together}.")
            if state.global_step:
                record_metrics({"step": state.global_step, "total_steps": state.max_steps})

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:
            control.should_log = True
            control.should_evaluate = args.eval_strategy != "no"

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, float], **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        step = state.global_step
        position = f"step {step:>{len(str(state.max_steps))}}/{state.max_steps}"
        if "loss" in logs:
            values, epoch = _pick(logs, "loss", "learning_rate", "grad_norm"), state.epoch or logs["epoch"]
            objectives = _objectives(logs, "")
            record_metrics({"step": step, "total_steps": state.max_steps, **values, **objectives, "epoch": epoch})
            say(
                f"{position}  loss {logs['loss']:.4f}{_told(objectives)}  "
                f"learning rate {logs['learning_rate']:.2e}  epoch {epoch:.2f}"
            )
        if "eval_loss" in logs:
            objectives = _objectives(logs, "eval_")
            # Under the name that the user gave it, by which the server marks the best checkpoint too.
            decisive = f"eval_{(args.metric_for_best_model or 'loss').removeprefix('eval_')}"
            record_metrics({"step": step, **_pick(logs, "eval_loss", "eval_steps_per_second", decisive), **objectives})
            say(f"{position}  validation loss {logs['eval_loss']:.4f}{_told(objectives)}")


class SaveChatFormat(TrainerCallback):  # type: ignore[misc]
    """So that whatever continues from a checkpoint formats its rows in the same way."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = arguments

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.should_save:
            save_format_settings(Path(args.output_dir, f"checkpoint-{state.global_step}"), self._arguments)


class RequireAllRows(TrainerCallback):  # type: ignore[misc]
    """LLaMA-Factory leaves out rows that it dislikes, and goes on."""

    def __init__(self, train_rows: int, validation_rows: int) -> None:
        self._train_rows = train_rows
        self._validation_rows = validation_rows

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        self._require("training", self._train_rows, len(train_dataloader.dataset))

    def on_prediction_step(self, args: Any, state: Any, control: Any, eval_dataloader: Any, **_: Any) -> None:
        self._require("validation", self._validation_rows, len(eval_dataloader.dataset))

    @staticmethod
    def _require(purpose: str, given: int, kept: int) -> None:
        if kept < given:
            raise JobError(
                f"LLaMA-Factory kept only {kept:,} of {count(given, purpose + ' row')}: it drops those whose turns it "
                "cannot pair. Set LLAMAFACTORY_VERBOSITY=WARNING in the job's env to have it name them."
            )


class RequireSoundEnd(TrainerCallback):  # type: ignore[misc]
    """The trainer returns normally after a divergence, and whenever a callback has asked it to stop."""

    def __init__(self, may_stop_early: bool) -> None:
        self._may_stop_early = may_stop_early

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if state.global_step < state.max_steps and not self._may_stop_early:
            raise JobError(f"Training was stopped at step {state.global_step} of {state.max_steps}.")
        if not all(weights.isfinite().all() for weights in model.parameters() if weights.requires_grad):
            raise JobError(
                "Training diverged: the weights are no longer finite. "
                f"Lower learning_rate, which is {args.learning_rate:g}.",
                cause="nan_loss",
            )


def _pick(logs: Mapping[str, float], *names: str) -> dict[str, float]:
    return {name: float(logs[name]) for name in names if name in logs}


def _objectives(logs: Mapping[str, float], prefix: str) -> dict[str, float]:
    return {
        prefix + ours: float(logs[prefix + theirs]) for theirs, ours in _OBJECTIVES.items() if prefix + theirs in logs
    }


def _told(objectives: Mapping[str, float]) -> str:
    return "".join(
        f"  {name.removeprefix('eval_').replace('_', ' ')} {value:.3f}" for name, value in objectives.items()
    )
