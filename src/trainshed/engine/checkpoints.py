"""Which checkpoints stay, and which is the best."""

import math
import shutil
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

_LAST_KEPT = 2


class KeepBestAndLast(TrainerCallback):  # type: ignore[misc]
    """Validates every checkpoint, and keeps the best and the last two, or as many as the user's `save_total_limit`.

    The trainer's own rotation cannot say "the best as well", may call a step best that was never saved, and is not
    there in PPO.
    """

    def __init__(self, total_limit: int | None) -> None:
        self._total_limit = total_limit
        self.best_step: int | None = None
        self.never_improved = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save and args.eval_strategy != "no":
            control.should_evaluate = True

    on_epoch_end = on_step_end

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not args.should_save:
            return
        folders = {int(path.name.partition("-")[2]): path for path in Path(args.output_dir).glob("checkpoint-[0-9]*")}
        scores = _scores(args, state)
        self.best_step = min(sorted(scores.keys() & folders.keys(), reverse=True), key=scores.__getitem__, default=None)
        self.never_improved = self.best_step is not None and scores[self.best_step] >= scores.get(0, math.inf)
        newest, *older = sorted(folders, reverse=True)
        by_worth = list(dict.fromkeys([newest, self.best_step or newest, *older]))
        if self._total_limit is None:
            kept = {newest, self.best_step or newest, *older[: _LAST_KEPT - 1]}
        else:
            kept = {self.best_step or newest, *by_worth[: self._total_limit if self._total_limit > 0 else None]}
        for step in folders.keys() - kept:
            shutil.rmtree(folders[step])


def _scores(args: Any, state: Any) -> dict[int, float]:
    """By step. Lower is better, and NaN is no score."""
    name = f"eval_{(args.metric_for_best_model or 'loss').removeprefix('eval_')}"
    sign = -1 if args.greater_is_better else 1
    return {
        entry["step"]: sign * entry[name] for entry in state.log_history if math.isfinite(entry.get(name, math.nan))
    }
