"""What is sent and answered about the model hub."""

import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.dataset import Task, any_spelling
from trainshed.spec.fields import Digest, Input, Text, any_case, key_error, matching
from trainshed.spec.model_reference import REPOSITORY, HubReference, ModelName, ModelReference
from trainshed.spec.replies import Reply

MAX_MODEL_FILES = 2000
CARD_FILE = "README.md"
#: The ML app of a model that suits every dataset.
ANY_TASK = "any"
#: The `template` of a model that was trained with its tokenizer's own.
OWN_TEMPLATE = "tokenizer"

_TRAINER_FILES = re.compile(
    r"(optimizer|scheduler|scaler|rng_state|random_states|training_args)([_-][\w.-]*)?\.(pt|pth|bin|pkl|safetensors)"
    r"|.*optim_states\.pt|trainer_(state\.json|log\.jsonl|resume_[0-9]+\.json)|(all|train|eval)_results\.json"
    r"|events\.out\.tfevents.*|checkpoint-is-incomplete\.txt|latest|zero_to_fp32\.py|\..*",
    re.DOTALL,
)
_TRAINER_FOLDERS = re.compile(r"checkpoint-[0-9]+|global_step[0-9]+|optimizer(_[0-9]+)?|__pycache__|\..*", re.DOTALL)
_WEIGHTS = re.compile(r".*\.(safetensors|bin|pt|pth|ckpt|gguf|onnx|h5|keras|pb|msgpack|npz|distcp|data-[0-9of-]+)")


def is_model_file(path: str) -> bool:
    """Not hidden, and not the state that only a trainer needs to carry on."""
    *folders, name = path.split("/")
    return not _TRAINER_FILES.fullmatch(name) and not any(map(_TRAINER_FOLDERS.fullmatch, folders))


def holds_weights(names: Iterable[str]) -> bool:
    return any(map(_WEIGHTS.fullmatch, names))


class ModelType(StrEnum):
    PRETRAINED = "pretrained"
    FINE_TUNED = "fine-tuned"
    ADAPTER = "adapter"
    REWARD = "reward"


class ModelShare(StrEnum):
    """Who may see a model and use it, from the fewest to the most."""

    #: Its owner, and the managers of its tenant.
    PRIVATE = "private"
    TENANT = "tenant"
    #: Every tenant, as TENANT:NAME.
    ALL = "all"
    #: Every tenant, also by its name alone. Only administrators provide these.
    PLATFORM = "platform"


class ModelScope(StrEnum):
    """Whose a model is, as the caller sees it."""

    MINE = "mine"
    #: A colleague's, or another tenant's.
    SHARED = "shared"
    PLATFORM = "platform"


def suited_tasks(task: str) -> list[Task]:
    """The datasets that suit a model of this ML app. One that chats can be taught anything."""
    narrower = {Task.TEXT_GENERATION: [Task.CHAT, Task.TEXT_GENERATION], Task.CLASSIFICATION: [Task.CLASSIFICATION]}
    return next((tasks for own, tasks in narrower.items() if own == task), list(Task))


def _read_type(value: Any) -> Any:
    by_letters = {kind.replace("-", ""): kind for kind in ModelType}
    return by_letters.get("".join(filter(str.isalpha, value.lower())), value) if isinstance(value, str) else value


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("holds a control character or a line break. Remove it")
    return text.strip()


TypeName = Annotated[ModelType, BeforeValidator(_read_type)]
ShareName = Annotated[ModelShare, BeforeValidator(any_case)]
TaskName = Annotated[Task | Literal["any"], BeforeValidator(any_spelling)]
Label = Annotated[Text, Field(max_length=100), AfterValidator(_one_line)]


class ModelChoice(Input):
    model: HubReference


class ModelFilter(Input):
    """A model must meet all that are given."""

    type: TypeName | None = None
    task: TaskName | None = None
    field: Label | None = None
    architecture: Label | None = None
    owner: Label | None = None
    share: ShareName | None = None
    scope: Annotated[ModelScope, BeforeValidator(any_case)] | None = None
    suits: Annotated[Task, BeforeValidator(any_spelling)] | None = None
    """It can be fine-tuned on a dataset of this ML app."""
    built_on: Annotated[Text, Field(max_length=1000)] | None = None
    """Its lineage has this repository, or this model of the hub: NAME for any version, or NAME@VERSION."""
    search: Label | None = None
    """Words, each of which is in its name, description, field, architecture, base or dataset."""
    job: Label | None = None
    """The job that trained it, or exported it."""

    def admits(self, model: "Model") -> bool:
        facts = ("type", "task", "field", "architecture", "owner", "share", "scope")
        pairs = ((getattr(self, name), getattr(model, name) or "") for name in facts)
        if any(wanted is not None and wanted.casefold() != actual.casefold() for wanted, actual in pairs):
            return False
        if self.job is not None and self.job != (model.origin.export or {}).get("job", model.origin.job):
            return False
        if self.suits is not None and self.suits not in model.suits:
            return False
        ancestors = [each.reference for each in model.origin.lineage if each.kind != "job"]
        if self.built_on is not None and self.built_on not in [*ancestors, *(a.partition("@")[0] for a in ancestors)]:
            return False
        texts = (model.reference, model.description, model.field, model.architecture, model.repository, model.base)
        text = " ".join(filter(None, (*texts, model.origin.dataset))).casefold()
        return all(word in text for word in (self.search or "").casefold().split())


class ModelChange(Input):
    """These hold for all versions of a model. What is left out stays as it is."""

    share: ShareName | None = None
    """A new model is otherwise private."""
    task: TaskName | None = None
    """Its ML app, which decides the datasets that suit it. A saved checkpoint otherwise gets its dataset's."""
    field: Label | None = None
    """Its field of application, such as banking. Empty text removes it."""
    description: Annotated[Text, Field(max_length=2000), AfterValidator(_one_line)] | None = None


class NewModel(ModelChange):
    name: ModelName
    """A new model, or one to add a version to."""
    type: TypeName | None = None
    """It is otherwise judged from the files."""


class CheckpointSave(NewModel):
    step: Annotated[Text, Field(max_length=1000)] = "final"
    """A checkpoint's step or name, `best`, `last`, or `final` for the job's result."""
    base: ModelReference | None = None
    """For an adapter that a training job wrote: the model that it was trained on."""


class ModelImport(NewModel):
    project: str = "default"
    files: Annotated[dict[str, Digest], Field(min_length=1, max_length=MAX_MODEL_FILES)] | None = None
    """The uploaded files, by their names."""
    repository: (
        Annotated[Text, AfterValidator(matching(REPOSITORY, "OWNER/REPO or modelscope://OWNER/REPO"))] | None
    ) = None
    """In place of `files`: a model that each job fetches for itself."""
    base: ModelReference | None = None
    """For an adapter: the model that it was trained on, where adapter_config.json does not name a repository."""
    revision: Annotated[Text, AfterValidator(matching(r"\w[\w./-]{0,99}", "a commit, a tag or a branch"))] | None = None
    """Of the repository, or of an adapter's base."""
    architecture: Label | None = None
    """For a repository, whose files the server does not read."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if (self.files is None) == (self.repository is None):
            raise key_error("files", "give either `files` or `repository`")
        if self.repository and (self.base or self.type in (ModelType.ADAPTER, ModelType.REWARD)):
            raise key_error(
                "repository", "only a whole model can be registered. Download an adapter and add its folder"
            )
        return self


class ModelFile(Reply):
    name: str
    size_bytes: int
    sha256: str


class Ancestor(Reply):
    kind: str
    """`job`, `model` (of the hub), `repository` or `folder`."""
    reference: str


class Origin(Reply):
    """How a version came to be. Of another tenant's, only the settings and the metrics are told."""

    job: str | None = None
    step: int | None = None
    dataset: str | None = None
    dataset_sha256: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    metrics: dict[str, float] = Field(default_factory=dict)
    evaluation: dict[str, Any] | None = None
    """The `job`, `verdict`, `summary` and `metrics` of an evaluation of these weights."""
    export: dict[str, Any] | None = None
    """How an export was made, and how far its logits lay from those of base plus adapter."""
    lineage: list[Ancestor] = Field(default_factory=list)
    """What it was built on, the nearest first."""


class Model(Reply):
    """One immutable version."""

    name: str
    version: int
    reference: str
    """What a job calls this version: NAME@VERSION, or TENANT:NAME@VERSION for another tenant's."""
    tenant: str
    type: Annotated[ModelType | str, Field(union_mode="left_to_right")]
    share: Annotated[ModelShare | str, Field(union_mode="left_to_right")]
    task: str
    """Its ML app: chat, text_generation, classification, or any."""
    suits: list[str] = Field(default_factory=list)
    """The ML apps of the datasets that it can be fine-tuned on."""
    scope: Annotated[ModelScope | str, Field(union_mode="left_to_right")] = ModelScope.SHARED
    may_change: bool = False
    """Whether the caller may share, describe or delete it, or add a version."""
    field: str | None = None
    description: str | None = None
    architecture: str | None = None
    owner: str | None = None
    project: str | None = None
    repository: str | None = None
    """Set where the hub holds no files, and each job fetches them from there."""
    is_adapter: bool
    base: str | None = None
    """What an adapter is applied to, or what a whole model was tuned from."""
    revision: str | None = None
    """Of the repository, or of the base."""
    sha256: str | None = None
    """Of the list of its files, as `sha256sum` prints it."""
    size_bytes: int
    created_at: datetime
    origin: Origin
    files: list[ModelFile] | None = None
    """Null in a list, as are `versions` and `card`."""
    versions: list[int] | None = None
    card: str | None = None
    """Markdown."""


class ModelDownload(Reply):
    model: Model
    folder: str
    """Where the SDK saved it."""
