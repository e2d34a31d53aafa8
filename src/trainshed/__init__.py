"""Trainshed: train, fine-tune and evaluate models on your own machines.

The SDK starts at `trainshed.Client`. The names in `__all__` are public; the modules below this one are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trainshed.version import __version__

if TYPE_CHECKING:
    from trainshed.client.client import Client
    from trainshed.client.draft import Draft
    from trainshed.spec.errors import (
        Conflict,
        Forbidden,
        InvalidInput,
        NotFound,
        RateLimited,
        TooLarge,
        TrainshedError,
        Unauthorized,
        Unavailable,
    )
    from trainshed.spec.evaluation import EvaluationSpec
    from trainshed.spec.export import ExportSpec
    from trainshed.spec.inference import InferenceSpec
    from trainshed.spec.logs import Output
    from trainshed.spec.replies import Event, Job, Page
    from trainshed.spec.status import EndReason, Status
    from trainshed.spec.terminal import Screen, Stream
    from trainshed.spec.training import TrainingSpec
    from trainshed.spec.tuning import FinetuneSpec

__all__ = [
    "Client",
    "Conflict",
    "Draft",
    "EndReason",
    "EvaluationSpec",
    "Event",
    "ExportSpec",
    "FinetuneSpec",
    "Forbidden",
    "InferenceSpec",
    "InvalidInput",
    "Job",
    "NotFound",
    "Output",
    "Page",
    "RateLimited",
    "Screen",
    "Status",
    "Stream",
    "TooLarge",
    "TrainingSpec",
    "TrainshedError",
    "Unauthorized",
    "Unavailable",
    "__version__",
]

_NAMES_BY_MODULE = {
    "client.client": ("Client",),
    "client.draft": ("Draft",),
    "spec.errors": (
        "Conflict",
        "Forbidden",
        "InvalidInput",
        "NotFound",
        "RateLimited",
        "TooLarge",
        "TrainshedError",
        "Unauthorized",
        "Unavailable",
    ),
    "spec.evaluation": ("EvaluationSpec",),
    "spec.export": ("ExportSpec",),
    "spec.inference": ("InferenceSpec",),
    "spec.logs": ("Output",),
    "spec.replies": ("Event", "Job", "Page"),
    "spec.status": ("EndReason", "Status"),
    "spec.terminal": ("Screen", "Stream"),
    "spec.training": ("TrainingSpec",),
    "spec.tuning": ("FinetuneSpec",),
}


def __getattr__(name: str) -> Any:
    # Lazy, because the agent imports this package and must load nothing but the standard library.
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"trainshed.{module}"), name)
    raise AttributeError(f"module 'trainshed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
