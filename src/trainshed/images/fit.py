"""Whether an image fits a job. Pure functions."""

from dataclasses import dataclass

from trainshed.spec.image import ImageTags
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

#: These are launchers, which run on top of either of the two frameworks.
_ALSO_FIT = dict.fromkeys(("deepspeed", "mpi"), ("pytorch", "tensorflow"))


@dataclass(frozen=True)
class Need:
    framework: str | None = None
    scenarios: tuple[str, ...] = ()
    #: The makers of the accelerators that the job could be given. Empty if it asks for none.
    vendors: frozenset[str] = frozenset()


def need_of(spec: JobSpec, vendors: frozenset[str]) -> Need:
    if isinstance(spec, TrainingSpec):
        return Need(spec.framework, ("training",), vendors)
    if isinstance(spec, FinetuneSpec):
        # Its evaluation runs in the same image.
        return Need("pytorch", ("fine-tuning", "evaluation") if spec.evaluate else ("fine-tuning",), vendors)
    return Need("pytorch", ("fine-tuning" if spec.kind == "export" else "evaluation",), vendors)


def misfit(image: ImageTags, need: Need) -> str | None:
    """Completes "The image ...". None if it fits."""
    if need.framework and image.framework not in (None, need.framework, *_ALSO_FIT.get(need.framework, ())):
        return f"is for {image.framework}, and this job is for {need.framework}"
    if image.scenarios and (missing := [each for each in need.scenarios if each not in image.scenarios]):
        return f"is for {' and '.join(image.scenarios)}, and this job needs it for {' and '.join(missing)}"
    if image.vendor and (others := sorted(need.vendors - {image.vendor})):
        made_for = "CPUs alone" if image.vendor == "cpu" else f"{image.vendor} accelerators"
        choice = " (a flavor with a `vendor` keeps it from those)" if image.vendor in need.vendors else ""
        return f"is for {made_for}, and this job may get {' or '.join(others)} accelerators{choice}"
    return None
