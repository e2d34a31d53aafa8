"""What is sent and answered about the image catalogue."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.fields import Digest, EntryName, Input, Text, any_case, key_error, matching
from trainshed.spec.image_address import REPOSITORY, TAG
from trainshed.spec.replies import Reply

#: Between a tenant and the name of its image. No address holds it, so a tenant's image never hides a registry's.
TENANT_SEPARATOR = "::"


def _read_scenario(value: Any) -> Any:
    return "fine-tuning" if any_case(value) in ("finetune", "finetuning", "fine-tune") else any_case(value)


Scenario = Annotated[Literal["training", "fine-tuning", "evaluation"], BeforeValidator(_read_scenario)]
Word = Annotated[EntryName, BeforeValidator(any_case)]
ImageName = Annotated[
    Text,
    Field(max_length=200),
    AfterValidator(matching(REPOSITORY, "an image's name. Use a-z and 0-9, with '.', '_' or '-' between them")),
]
Version = Annotated[Text, AfterValidator(matching(TAG, "a version. Use letters, digits, '.', '_' and '-'"))]


class ImageTags(Input):
    """Which jobs an image fits. What is left out fits all."""

    framework: Word | None = None
    """Such as pytorch, tensorflow, mpi, deepspeed or mindspore."""
    vendor: Word | None = None
    """Whose accelerators it drives, such as nvidia, amd or ascend; cpu for none."""
    scenarios: list[Scenario] = Field(default_factory=list)


class ImageSettings(ImageTags):
    share: Annotated[Literal["tenant", "all"], BeforeValidator(any_case)] = "tenant"
    """Who may use a tenant's image. The platform's are for all."""
    description: Annotated[Text, Field(max_length=1000)] | None = None


class RegistryAccess(Input):
    registry_secret: Text | None = None
    """A secret of yours that holds USER:PASSWORD. Jobs that use the image pull with it, and never see it."""
    project: Text = "default"
    """Where the secret is looked for, unless it is a personal one."""


class NewImage(ImageSettings, RegistryAccess):
    name: ImageName
    version: Version = "latest"
    address: Annotated[str, Field(max_length=500)] | None = None
    archive: Digest | None = None
    """In place of `address`: an uploaded file that `docker save` or `podman save` wrote."""
    platform: bool = False
    """A base image for every tenant. Only for administrators."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.address is None) == (self.archive is None):
            raise key_error("address", "give either the image's `address` or its `archive`")
        if self.archive is not None and self.registry_secret is not None:
            raise key_error("registry_secret", "an archive needs none. Remove it")
        if "/" in self.name and not self.platform:
            raise key_error("name", "a tenant's image has no '/' in its name")
        return self


class ImageSync(ImageTags, RegistryAccess):
    """The tags are given to images that are new to the catalogue."""

    registry: EntryName
    repositories: list[ImageName] = Field(default_factory=list)
    """Only these, under the registry's prefix. Without them, all that it lists."""


class CatalogImage(Reply):
    reference: str
    """What a job gives as its `image`."""
    name: str
    version: str
    tenant: str | None
    """None for a base image of the platform."""
    owner: str | None
    """Shown within the image's own tenant."""
    address: str | None
    """None for one that came as an archive."""
    digest: str | None
    size_bytes: int | None
    framework: str | None
    vendor: str | None
    scenarios: list[str]
    share: str
    description: str | None
    created_at: datetime


class SyncResult(Reply):
    """References of images."""

    added: list[str]
    updated: list[str]
    """Their tags now stand for other content."""
    removed: list[str]
    unchanged: int
    skipped: list[str]
    """Each with the reason."""
