"""Runs inside a job, and holds it at the points that a test has chosen. PLAN is a JSON list of [KIND, STEP, SIGNAL].

With a signal, the process sends that to itself. Without one it writes its id to the file `waiting`, and goes on once
it has had a SIGTERM or the file is gone. Each point is used once, by the last rank.
"""

import json
import os
import signal
import time
from pathlib import Path


def wait_at(kind, step):
    if int(os.environ.get("RANK", 0)) != int(os.environ.get("WORLD_SIZE", 1)) - 1:
        return
    folder = Path(os.environ["TRAINSHED_OUTPUT_DIR"], "pacing")
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "step":
        with open(folder / "steps", "a") as file:
            file.write(f"{step}\n")
    for index, (*point, name) in enumerate(json.loads(os.environ.get("PLAN", "[]"))):
        if (folder / f"used-{index}").exists():
            continue
        if point == [kind, step]:
            (folder / f"used-{index}").touch()
            if name:
                os.killpg(0, signal.SIGTERM) if name == "GROUP" else os.kill(os.getpid(), signal.Signals[name])
            else:
                _wait(folder / "waiting")
        return


def _wait(file):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    usual = signal.set_wakeup_fd(writer)
    file.with_name("draft").write_text(str(os.getpid()))
    file.with_name("draft").replace(file)
    while file.exists():
        try:
            if signal.SIGTERM in os.read(reader, 16):
                break
        except BlockingIOError:
            time.sleep(0.01)
    signal.set_wakeup_fd(usual)


def pace_every_trainer():
    from transformers import Trainer
    from transformers.trainer_callback import DefaultFlowCallback as Flow

    usual, save_optimizer = Flow.on_step_end, Trainer._save_optimizer_and_scheduler
    Trainer._save_optimizer_and_scheduler = lambda self, folder: (
        wait_at("saving", self.state.global_step) or save_optimizer(self, folder)
    )
    Flow.on_step_begin = lambda self, args, state, control, **_: wait_at("step", state.global_step + 1)
    Flow.on_prediction_step = lambda self, args, state, control, **_: wait_at("validation", state.global_step)
    Flow.on_save = lambda self, args, state, control, **_: wait_at("saved", state.global_step)
    Flow.on_train_end = lambda self, args, state, control, **_: wait_at("end", 0)
    Flow.on_step_end = lambda self, args, state, control, **_: (
        wait_at("stepped", state.global_step) or usual(self, args, state, control)
    )
