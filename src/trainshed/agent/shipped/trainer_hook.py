"""`resume: auto`. Waits for a script to import Hugging Face's Trainer; trainer_auto.py does the rest."""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: Set under `resume: auto`, as JSON: the folders that are "kept" for later attempts and those that are "lost"; and
#: for an output's folder, the input that holds its "earlier" contents.
FOLDERS_VARIABLE = "TRAINSHED_RESUME_FOLDERS"
FROM_VARIABLE = "TRAINSHED_RESUME_FROM"
INTERVAL_VARIABLE = "TRAINSHED_CHECKPOINT_SECONDS"
#: Beside the metrics file: {"step": N or null, "passed_over": [[STEP, WHY], ...]}.
REPORT_FILE = "resume.json"


class _Watcher:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "transformers.trainer":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None:
            usual = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                usual(module)
                if module.__name__ == name:
                    _take_over(module.Trainer)

            spec.loader.exec_module = exec_module
        return spec


def _take_over(trainer_class: Any) -> None:
    import functools

    usual = trainer_class.train

    @functools.wraps(usual)
    def train(*arguments: Any, **options: Any) -> Any:
        return importlib.import_module(".trainer_auto", __package__).train(usual, *arguments, **options)

    trainer_class.train = train


def install() -> None:
    if FOLDERS_VARIABLE in os.environ:
        sys.meta_path.insert(0, _Watcher())
