"""`kind: training`: the user's own command."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PlainValidator, model_validator

from trainshed.spec.channels import NamedInput, NamedOutput
from trainshed.spec.fields import EntryName, Input, Text, any_case, as_text, key_error, matching, suggest
from trainshed.spec.job import MAX_REPLICAS, AbsolutePath, BaseJobSpec, ReplicaCount, Resources
from trainshed.spec.metric_patterns import MetricPatterns
from trainshed.spec.shell import PLACEHOLDER, takes_appended_options

MAX_CODE_FILES = 200_000
#: By these the replicas of a gang find each other.
RANK_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def _read_command(value: Any) -> str | list[str]:
    command = [as_text(word) for word in value] if isinstance(value, list) else value
    words = command if isinstance(command, list) else [command]
    if not all(isinstance(word, str) for word in words):
        raise ValueError("must be text or a list of texts. In YAML, quote a command that holds ': ' or starts with '{'")
    if not words or not words[0].strip():
        raise ValueError("is empty. Give the command to run, such as: python train.py")
    return command


OptionName = Annotated[str, AfterValidator(matching(r"\w[\w.-]*", "an option's name. Leave out dashes in front"))]
ChannelName = Annotated[
    str, AfterValidator(matching(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", "a name. Use up to 64 letters, digits, _ and -"))
]
FolderName = Annotated[
    Text, AfterValidator(matching(r"(?!\.\.?$)[^/]{1,60}", "a folder's name, of up to 60 characters"))
]


class RoleSpec(Input):
    replicas: ReplicaCount = 1
    resources: Resources = Field(default_factory=Resources)
    """What differs from the job's resources."""
    flavor: EntryName | None = None


class TrainingSpec(BaseJobSpec):
    kind: Literal["training"] = "training"
    framework: Annotated[Literal["pytorch"], BeforeValidator(any_case)] | None = None
    """Leave it out for a plain command."""
    command: Annotated[str | list[str], PlainValidator(_read_command, json_schema_input_type=str | list[str])]
    """Text runs in bash; a list is the exact argument vector."""
    hyperparameters: dict[OptionName, JsonValue] = Field(default_factory=dict)
    """Appended to the command as --name=value, or put where its text says "$@"."""
    roles: dict[str, RoleSpec] = Field(default_factory=dict)
    """In place of `replicas`, where roles differ. PyTorch has `master` and `worker`."""
    min_available: ReplicaCount | None = None
    """The fewest replicas to start with, if not all fit. WORLD_SIZE tells the job how many it got."""
    environment: EntryName | None = None
    """A conda or virtual environment that an administrator has registered."""
    code: str | None = None
    """A folder to snapshot, which the client uploads and sends as its content hash; or a storage path."""
    code_name: FolderName = "code"
    """The code lies in $MA_JOB_DIR under this name. It is filled in with that of the folder that the code came from."""
    inputs: dict[ChannelName, NamedInput] = Field(default_factory=dict)
    """Brought in before the start. The one in position N, from 0, lies in $MA_MOUNT_PATH/inputs/NAME_N."""
    outputs: dict[ChannelName, NamedOutput] = Field(default_factory=dict)
    """Uploaded while the job runs and at its end, from $MA_MOUNT_PATH/outputs/NAME_N."""
    metric_patterns: MetricPatterns = Field(default_factory=list)
    """Regular expressions for printed metrics of an unusual form. Each named group is a metric, or the `step`."""
    in_place: AbsolutePath | None = None
    """A folder to run in as it is, in place of `code`. Only for an administrator on the server's own machine."""

    @property
    def role_names(self) -> tuple[str, ...]:
        """In the order of their ranks."""
        return ("master", "worker") if self.framework == "pytorch" else ("worker",)

    @property
    def replica_count(self) -> int:
        """As asked for."""
        return sum(role.replicas for role in self.roles.values()) or self.replicas

    @model_validator(mode="after")
    def _check_command(self) -> Self:
        text = self.command if isinstance(self.command, str) and self.hyperparameters else None
        if text is not None and PLACEHOLDER not in text and not takes_appended_options(text):
            advice = f"Write {PLACEHOLDER} where they belong, as in: python train.py {PLACEHOLDER} | tee log"
            raise key_error("command", f"it is not clear which part of it takes the hyperparameters. {advice}")
        if self.replica_count > 1:
            for name in filter(self.env.__contains__, RANK_VARIABLES):
                raise key_error(f"env.{name}", "Trainshed sets this variable for each replica of a gang. Remove it")
        return self

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.code is not None and self.in_place is not None:
            raise key_error(
                "in_place", "a job runs either in a snapshot of `code` or in `in_place`. Remove one of them"
            )
        if self.roles and self.replicas != 1:
            raise key_error("replicas", "give either `replicas` or `roles`, not both")
        for name, role in self.roles.items():
            if name not in self.role_names:
                owner = self.framework or "a job without a framework"
                raise key_error(f"roles.{name}", f"{owner} has no such role. {suggest(name, self.role_names)}")
            if name == "master" and role.replicas != 1:
                raise key_error("roles.master.replicas", "there is one master. Put the other replicas under `worker`")
            if (role.flavor or self.flavor) and role.resources.is_given:
                raise key_error(f"roles.{name}.resources", "give either `flavor` or `resources`, not both")
        if (self.min_available or 1) > self.replica_count:
            raise key_error(
                "min_available", f"{self.min_available} is more than the job's {self.replica_count} replicas"
            )
        if self.replica_count > MAX_REPLICAS:
            raise key_error("roles", f"a job has at most {MAX_REPLICAS} replicas")
        return self
