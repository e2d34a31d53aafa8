"""Which checkpoints stay, and which is the best."""

import math
import shutil
from pathlib import Path
from typing import Any

from trainshed_hooks.trainer_saves import REPLACED, checkpoints_in, read_record
from transformers import TrainerCallback

_LAST_KEPT = 2


class KeepBestAndLast(TrainerCallback):  # type: ignore[misc]
    """Validates every checkpoint, and keeps the best and the last few, or as many as the user's `save_total_limit`.

    The trainer's own rotation cannot say "the best as well", may call a step best that was never saved, and is not
    there in PPO. An extra checkpoint, which is made for a signal or by the clock, has no say in any of this.
    """

    def __init__(self, last_kept: int | None, total_limit: int | None) -> None:
        self._last_kept, self._total_limit = last_kept or _LAST_KEPT, total_limit
        self.best_step: int | None = None
        self.never_improved = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save and args.eval_strategy != "no":
            control.should_evaluate = True

    on_epoch_end = on_step_end

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # An earlier attempt may have made the last checkpoint, and been killed before it came to this.
        if args.should_save:
            self.rotate(args, state)

    def rotate(self, args: Any, state: Any) -> None:
        if not (folders := _own_checkpoints(Path(args.output_dir))):
            return
        scores = _scores(args, state)
        self.best_step = min(sorted(scores.keys() & folders.keys(), reverse=True), key=scores.__getitem__, default=None)
        self.never_improved = self.best_step is not None and scores[self.best_step] >= scores.get(0, math.inf)
        newest, *older = sorted(folders, reverse=True)
        by_worth = list(dict.fromkeys([newest, self.best_step or newest, *older]))
        if self._total_limit is None:
            kept = {newest, self.best_step or newest, *older[: self._last_kept - 1]}
        else:
            kept = {self.best_step or newest, *by_worth[: self._total_limit if self._total_limit > 0 else None]}
        for step in folders.keys() - kept:
            # By way of another name, so that a kill leaves no half of it.
            shutil.rmtree(folders[step].rename(folders[step].with_name(f".removed-{step}")))


def _own_checkpoints(folder: Path) -> dict[int, Path]:
    return {step: path for step, path in checkpoints_in(folder).items() if not read_record(path).get("extra")}


def drop_extra_checkpoints(folder: Path) -> None:
    """Once the result is there, nothing resumes from them."""
    kept = _own_checkpoints(folder).values()
    for path in folder.iterdir():
        if path.is_dir() and path not in kept and path.name.startswith(("checkpoint-", REPLACED, ".removed-")):
            shutil.rmtree(path)


def _scores(args: Any, state: Any) -> dict[int, float]:
    """By step. Lower is better, and NaN is no score."""
    name = f"eval_{(args.metric_for_best_model or 'loss').removeprefix('eval_')}"
    sign = -1 if args.greater_is_better else 1
    return {
        entry["step"]: sign * entry[name] for entry in state.log_history if math.isfinite(entry.get(name, math.nan))
    }
