"""PPO has a loop of its own, which saves only the adapter and the value head. It restarts from those."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainshed_hooks.trainer_saves import Saves
from trainshed_hooks.trainer_signal import StopSignal, any_process
from transformers import set_seed

from .checkpoints import KeepBestAndLast
from .output import say
from .output_folder import step_of
from .patching import around
from .repairs import load_value_head_model


def make_ppo_restartable(checkpoint: Path | None, keeper: KeepBestAndLast, stop: StopSignal) -> None:
    from llamafactory.train.ppo import trainer as library

    first_step = step_of(checkpoint) if checkpoint else 0

    @around(library.CustomPPOTrainer, "ppo_train")
    def _(usual: Any, self: Any, resume_from_checkpoint: str | None = None) -> None:
        if checkpoint is not None:
            # Only now, so that the reference is still the model that the job began with.
            load_value_head_model(self.accelerator.unwrap_model(self.model), checkpoint)
            self.state.global_step = first_step
            for _ in range(first_step):
                self.lr_scheduler.step()
            set_seed(self.args.seed + first_step + self.args.process_index)  # or it would draw the first prompts again
        saving = _Saving(self, keeper, stop)
        around(library, "tqdm")(lambda usual, steps, **_: saving.until_stopped(steps[first_step:]))
        usual(self, resume_from_checkpoint)


class _Saving:
    """It takes the saving over from the loop, which has no place for a mark or for a save out of turn."""

    def __init__(self, trainer: Any, keeper: KeepBestAndLast, stop: StopSignal) -> None:
        self._trainer, self._keeper, self._stop = trainer, keeper, stop
        self._saves, self._every = Saves(Path(trainer.args.output_dir), trainer.args), trainer.args.save_steps
        trainer.args.save_steps = float("inf")
        around(trainer.callback_handler, "on_step_end")(self._on_step_end)
        self._must_stop = False

    def until_stopped(self, steps: range) -> Iterator[int]:
        """The loop's steps. It leaves between two of them, once the last one has been logged."""
        args = self._trainer.args
        for step in steps:
            if self._must_stop:
                if args.should_save:
                    say(f"Stopped by SIGTERM at step {step} of {steps.stop}, whose adapter is saved.")
                any_process(args)
                self._stop.leave()
            self._stop.hold()
            yield step

    def _on_step_end(self, usual: Any, args: Any, state: Any, control: Any) -> Any:
        control = usual(args, state, control)
        self._must_stop, is_time = any_process(args, self._stop.has_come, self._saves.is_due)
        step, is_own = state.global_step, state.global_step % self._every == 0
        if is_own or self._must_stop or is_time:
            self._saves.begin(step)
            self._trainer.save_model(str(self._saves.path(step)))
            self._trainer.callback_handler.on_save(args, state, control)
            self._saves.seal(step, {"extra": not is_own}, in_haste=self._must_stop)
            if is_own and args.should_save:
                self._keeper.rotate(args, state)
            self._saves.drop_replaced()
        return control
