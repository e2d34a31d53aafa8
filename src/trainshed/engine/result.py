"""Makes a finished run's best checkpoint the job's result."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import JobError
from .model_source import MODELSCOPE, Source
from .output import say
from .output_folder import FinetuneFolder, write_json

_TRAINER_FILES = (
    *("README.md", "training_args.bin", "trainer_*", "*_results.json"),
    *("optimizer.*", "scheduler.pt", "scaler.pt", "rng_state*"),
)
#: Holds the id of the job whose result lies in a chosen `output_dir`.
_OWNER_FILE = ".trainshed-job"


def check_destination(config: Mapping[str, Any]) -> None:
    """Claim the job's `output_dir` now, so that hours of training do not end on a folder that cannot be had."""
    if not config["copy_to"]:
        return
    destination, job = Path(config["copy_to"]), os.environ.get("TRAINSHED_JOB_ID", "")
    destination.mkdir(parents=True, exist_ok=True)
    owner = destination / _OWNER_FILE
    if owner.exists() and owner.read_text() == job:
        return
    if any(path != owner for path in destination.iterdir()):
        raise JobError(f"output_dir: {destination} is not empty, and nothing is overwritten. Choose a new folder.")
    owner.write_text(job)


def publish(
    config: Mapping[str, Any], arguments: Mapping[str, Any], start: Source, step: int | None, folder: FinetuneFolder
) -> None:
    """`step` is that of the best checkpoint; None takes the weights that the run ended with."""
    from .chat_format import save_format_settings

    saved = folder.checkpoints if step is None else folder.checkpoints / f"checkpoint-{step}"
    if not (saved / ("config.json" if config["method"] == "full" else "adapter_config.json")).exists():
        raise JobError("LLaMA-Factory ended without saving a model. Check the job's overrides, such as do_train.")
    draft = folder.llamafactory / "result"
    _copy_model(saved, draft)
    save_format_settings(draft, arguments)
    _name_base(draft / "adapter_config.json", start)
    result = draft.rename(folder.result(config["method"]))
    folder.add_to_record({"result_step": step})
    # The run's last weights, which are also in its last checkpoint or in the result.
    for path in folder.checkpoints.glob("*.safetensors*"):
        path.unlink()
    which = "" if step is None else f", from step {step}, which validated best,"
    say(f"The {result.name}{which} is in {result}")
    if config["copy_to"]:
        check_destination(config)
        _copy_model(result, Path(config["copy_to"]))
        say(f"A copy is in {config['copy_to']}")


def _copy_model(source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for path in source.iterdir():
        if path.is_file() and not any(path.match(pattern) for pattern in _TRAINER_FILES):
            # A copy gets the usual permissions; safetensors writes for the owner alone.
            shutil.copyfile(path, destination / path.name)


def _name_base(adapter_config: Path, start: Source) -> None:
    """By its name on the hub, not by its place in this machine's cache."""
    if adapter_config.exists():
        names = {"base_model_name_or_path": start.base.removeprefix(MODELSCOPE), "revision": start.revision}
        write_json(adapter_config, json.loads(adapter_config.read_bytes()) | names)
