"""The parts of Kubernetes's vocabulary that job files and the server's settings use."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed.spec.annotations import KEY_PATTERN
from trainshed.spec.fields import Input, Priority, Text, key_error, matching
from trainshed.spec.units import Duration

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_NAME_RULE = "a Kubernetes name. Use lower-case letters, digits and '-'"
_VALUE_RULE = "a label's value. Use up to 63 letters, digits, '.', '_' and '-', with a letter or a digit at each end"

Namespace = Annotated[Text, AfterValidator(matching(_LABEL, _NAME_RULE))]
ObjectName = Annotated[Text, Field(max_length=253), AfterValidator(matching(rf"{_LABEL}(\.{_LABEL})*", _NAME_RULE))]
LabelKey = Annotated[str, AfterValidator(matching(KEY_PATTERN, "a label's key, such as zone or example.com/zone"))]
LabelValue = Annotated[Text, AfterValidator(matching(r"([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?", _VALUE_RULE))]
ImageAddress = Annotated[Text, Field(max_length=500), AfterValidator(matching(r"[!-~]+", "an image's address"))]


class TolerationSpec(Input):
    key: LabelKey
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """Without it, `Equal` if there is a `value`, and else `Exists`."""
    value: LabelValue | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """Without it, any."""

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.operator == "Exists" and self.value is not None:
            raise key_error("value", "`Exists` takes any value. Remove one of them")
        return self


Tolerations = Annotated[list[TolerationSpec], Field(max_length=32)]
NodeSelector = Annotated[dict[LabelKey, LabelValue], Field(max_length=32)]


class KubernetesSettings(Input):
    namespace: Namespace
    """Where the jobs' pods are made."""
    claim: ObjectName
    """The ReadWriteMany claim that holds the server's home."""
    mount_path: Path | None = None
    """Where the server sees that claim, if the home is only a folder in it."""
    kubeconfig: Path | None = None
    """Without it, the server must run in a pod, and uses that pod's ServiceAccount."""
    scheduler: Literal["auto", "volcano", "default"] = "auto"
    """`auto` takes Volcano where its PodGroups are installed."""
    default_image: ImageAddress | None = None
    """For a training job without `image`, in a pool that names none."""
    engine_image: ImageAddress | None = None
    """For fine-tunes, evaluations, exports and inference without `image`."""
    image_pull_secrets: list[ObjectName] = Field(default_factory=list)
    """Used for those images and the pools', and for no image that a job names."""
    gpu_runtime_class: ObjectName | None = None
    """For pods with cards, where the nodes' default runtime does not give them: `nvidia` on k3s, for one."""
    priority_classes: dict[Priority, ObjectName] = Field(default_factory=dict)
    tolerations: Tolerations = Field(default_factory=list)
    """Every job has these."""
    bind_timeout: Duration = timedelta(minutes=2)
    """A gang that the cluster has not placed by then returns to the queue."""
    start_timeout: Duration = timedelta(minutes=5)
    """How long a pull, a mount or the cluster's DNS may keep failing."""
    node_timeout: Duration = timedelta(minutes=2)
    """A node that has been silent or not ready for so long is lost."""
