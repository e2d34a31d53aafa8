"""Makes LLaMA-Factory's trainers save on SIGTERM and by the clock, and carry on from there.

The means are those of `resume: auto`, which every job has on its path: see agent/shipped/trainer_run.py.
"""

from pathlib import Path
from typing import Any

from trainshed_hooks.trainer_run import ResumableRun
from trainshed_hooks.trainer_saves import Saves
from trainshed_hooks.trainer_signal import StopSignal
from transformers import Trainer

from .checkpoints import KeepBestAndLast
from .output import say
from .patching import around
from .ppo_restart import make_ppo_restartable


def make_resumable(stage: str, checkpoint: Path | None, keeper: KeepBestAndLast) -> StopSignal:
    # It is never released: once the last step is done, finishing is quicker than being resumed.
    stop = StopSignal()
    if stage == "ppo":
        make_ppo_restartable(checkpoint, keeper, stop)
        return stop

    @around(Trainer, "train")
    def _(usual: Any, self: Any, resume_from_checkpoint: str | None = None) -> Any:
        run = ResumableRun(self, Saves(Path(self.args.output_dir), self.args), stop, say)
        run.after_own_save = lambda: keeper.rotate(self.args, self.state)
        return run.train(lambda path: usual(self, path), str(checkpoint) if checkpoint else resume_from_checkpoint)

    return stop
