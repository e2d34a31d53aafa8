"""Trainshed: train, fine-tune and evaluate models on your own machines.

The SDK starts at `trainshed.Client`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trainshed.version import __version__

if TYPE_CHECKING:
    from trainshed.client.client import Client
    from trainshed.client.draft import Draft
    from trainshed.spec.errors import InvalidInput, TrainshedError
    from trainshed.spec.evaluation import EvaluationSpec
    from trainshed.spec.export import ExportSpec
    from trainshed.spec.inference import InferenceSpec
    from trainshed.spec.replies import Job
    from trainshed.spec.status import Status
    from trainshed.spec.training import TrainingSpec
    from trainshed.spec.tuning import FinetuneSpec

__all__ = [
    "Client",
    "Draft",
    "EvaluationSpec",
    "ExportSpec",
    "FinetuneSpec",
    "InferenceSpec",
    "InvalidInput",
    "Job",
    "Status",
    "TrainingSpec",
    "TrainshedError",
    "__version__",
]

_MODULES = {
    "Client": "client.client",
    "Draft": "client.draft",
    "EvaluationSpec": "spec.evaluation",
    "ExportSpec": "spec.export",
    "FinetuneSpec": "spec.tuning",
    "InferenceSpec": "spec.inference",
    "InvalidInput": "spec.errors",
    "Job": "spec.replies",
    "Status": "spec.status",
    "TrainingSpec": "spec.training",
    "TrainshedError": "spec.errors",
}


def __getattr__(name: str) -> Any:
    # Lazy, because the agent imports this package and must load nothing but the standard library.
    if name not in _MODULES:
        raise AttributeError(f"module 'trainshed' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trainshed.{_MODULES[name]}"), name)
