"""Plain LLaMA-Factory, with nothing of Trainshed's: `ENGINE_PYTHON finetune_plain.py CONFIG.yaml [CHANGES_AS_JSON]`.

It prints a line for each logged step, as a fine-tune does, so that both are timed in the same way.
"""

import json
import os
import sys
import types

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


def main() -> None:
    import transformers
    import yaml

    # The engine's environment lacks torchaudio, which LLaMA-Factory imports and uses only for audio.
    if not transformers.utils.is_torchaudio_available():
        sys.modules["torchaudio"] = types.ModuleType("torchaudio")
    from llamafactory.train.tuner import run_exp

    class PrintSteps(transformers.TrainerCallback):
        def on_train_begin(self, args, state, control, **_):
            print(f"Training for {state.max_steps} steps.", flush=True)

        def on_log(self, args, state, control, logs, **_):
            if "loss" in logs:
                print(f"step {state.global_step}/{state.max_steps}  loss {logs['loss']:.4f}", flush=True)

    with open(sys.argv[1], encoding="utf-8") as file:
        arguments = yaml.safe_load(file) | json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}")
    run_exp(arguments, callbacks=[PrintSteps()])


if __name__ == "__main__":
    main()
