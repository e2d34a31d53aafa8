"""`python -m trainshed_engine.serve CONFIG.json`: answers with a model and its baseline until nobody asks."""

import math
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import entry
from .detection import detect_hardware
from .listener import Asker, Listener
from .output import count, record_metrics, say
from .output_folder import write_json

_LONGEST_SILENCE_SECONDS = 60


class Pulse:
    """Records the job's use while it waits or writes, so that only an answer which is stuck looks like a hang."""

    def __init__(self, hang_seconds: float) -> None:
        self._pause_seconds = min(hang_seconds / 4 or math.inf, _LONGEST_SILENCE_SECONDS)
        self._due = 0.0
        self._step = self.answers = self.tokens = 0

    def beat(self, tokens: int = 0) -> None:
        self.tokens += tokens
        if time.monotonic() >= self._due:
            self.record()

    def record(self) -> None:
        self._step, self._due = self._step + 1, time.monotonic() + self._pause_seconds
        record_metrics({"step": self._step, "answers": self.answers, "completion_tokens": self.tokens})


def serve(config: dict[str, Any]) -> None:
    with Listener(**config["listener"]) as listener:
        with entry.loading_libraries():
            from .served_models import load_served
            from .streaming import Streamer

        hardware = detect_hardware(config["resources"])
        say(f"Loading on {hardware.description}.")
        pulse = Pulse(config["hang_seconds"])
        streamer = Streamer(load_served(config, hardware), on_token=lambda: pulse.beat(1))

        def respond(request: Mapping[str, Any], asker: Asker) -> None:
            streamer.respond(request, asker)
            pulse.answers += 1

        attempt = int(os.environ.get("TRAINSHED_ATTEMPT", 1))
        write_json(Path(config["ready_file"]), {"attempt": attempt, "models": list(config["models"])})
        say(f"Ready. The job ends when it has had nothing to answer for {config['idle_time']}.")
        listener.serve_until_idle(respond, config["idle_seconds"], pulse.beat)
    pulse.record()
    say(f"Idle for {config['idle_time']}, so the job ends. It gave {count(pulse.answers, 'answer')}.")


if __name__ == "__main__":
    sys.exit(entry.run(serve))
