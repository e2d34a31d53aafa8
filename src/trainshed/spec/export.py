"""`kind: export`: a model of the hub, made ready to be served elsewhere."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from trainshed.spec.fields import Text, any_case, key_error
from trainshed.spec.model_reference import HubReference, ModelName, ModelReference
from trainshed.spec.tuning import EngineJobSpec


class ExportSpec(EngineJobSpec):
    kind: Literal["export"] = "export"
    """Makes a model of the hub ready to be served elsewhere."""
    model: HubReference
    """NAME[@VERSION] in the hub. An adapter is merged into its base, and a whole model is rewritten in the same
    form."""
    save_as: ModelName | None = None
    """The hub's name for the result. Without it, the model's name with -merged, -adapter or -export."""
    adapter_only: bool = False
    """Leave the adapter unmerged. A reward model can only be exported so."""
    dtype: Annotated[Literal["auto", "bfloat16", "float16", "float32"], BeforeValidator(any_case)] = "auto"
    """`auto` is the base's own, or float32 where that would round away too much of what the adapter has learned."""
    base: ModelReference | None = None
    """Another place that has the adapter's base. Other weights than those that it was trained on are refused."""
    template: Annotated[Text, Field(max_length=100)] | None = None
    """One of LLaMA-Factory's chat templates, for a model that was trained elsewhere."""

    @property
    def model_references(self) -> dict[str, str]:
        return {"model": self.model} | ({"base": self.base} if self.base else {})

    @model_validator(mode="after")
    def _check_export(self) -> Self:
        if self.replicas != 1:
            raise key_error("replicas", "an export runs on one replica. Remove this setting")
        if self.resources.gpu:
            raise key_error("resources.gpu", "an export needs no GPU. Remove this setting")
        if self.adapter_only and self.dtype != "auto":
            raise key_error("dtype", "an adapter alone is exported as it is. Remove this setting")
        return self
