"""`kind: training`: the user's own command."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PlainValidator, model_validator

from trainshed.spec.arguments import argument_problem, as_options
from trainshed.spec.channels import NamedInput, NamedOutput
from trainshed.spec.fields import EntryName, Input, Text, any_case, as_text, key_error, matching, suggest
from trainshed.spec.frameworks import ROLES, SINGLE_ROLES, WORKER, Framework, serving_roles, split_replicas
from trainshed.spec.job import (
    MAX_REPLICAS,
    AbsolutePath,
    BaseJobSpec,
    KeptCheckpoints,
    MountPoint,
    ReplicaCount,
    Resources,
)
from trainshed.spec.locations import check_if_address
from trainshed.spec.metric_patterns import MetricPatterns
from trainshed.spec.metrics import read_goal
from trainshed.spec.paths import JOB_DIR, MOUNT_PATH, overlap
from trainshed.spec.requirements import Requirements
from trainshed.spec.shell import PLACEHOLDER, CommandLine, read_command_line
from trainshed.spec.units import Duration
from trainshed.spec.variables import is_per_replica, is_reserved

MAX_CODE_FILES = 200_000
MAX_CHANNELS = 64

_REPLACES_PYTHONPATH = r"(?<![\w-])PYTHONPATH=(?!\S*\$\{?PYTHONPATH)"
_BOOT_WORDS = {"mpi": ("mpirun", "python"), "deepspeed": ("deepspeed",)}


def _read_words(value: Any) -> str | list[str]:
    words = [as_text(word) for word in value] if isinstance(value, list) else value
    if not all(isinstance(word, str) for word in (words if isinstance(words, list) else [words])):
        raise ValueError("must be text or a list of texts. In YAML, quote a command that holds ': ' or starts with '{'")
    if problem := argument_problem(words if isinstance(words, list) else [words]):
        raise ValueError(problem)
    return words if isinstance(words, list) else str(words)


def _read_command(value: Any) -> str | list[str]:
    command = _read_words(value)
    if not command or not (command if isinstance(command, str) else command[0]).strip():
        raise ValueError("is empty. Give the command to run, such as: python train.py")
    return command


def _check_boot_file(name: str) -> str:
    path = PurePosixPath(name)
    if path.suffix not in (".py", ".sh"):
        raise ValueError(f"{name[:100]!r} is not a .py or .sh file. Run anything else with `command`")
    if path.is_absolute() or ".." in path.parts or "://" in name:
        raise ValueError(f"{name[:100]!r} is not in the code's folder. Give its path from there, as in src/train.py")
    return str(path)


Words = str | list[str]
OptionName = Annotated[str, AfterValidator(matching(r"\w[\w.-]*", "an option's name. Leave out dashes in front"))]
ChannelName = Annotated[
    str, AfterValidator(matching(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", "a name. Use up to 64 letters, digits, _ and -"))
]
FolderName = Annotated[
    Text, AfterValidator(matching(r"(?!\.\.?$)[^/]{1,60}", "a folder's name, of up to 60 characters"))
]
_WORKING_DIR_RULE = (
    "a folder. Give a path, which may start with $MA_JOB_DIR or $MA_MOUNT_PATH but has no other variable"
)
WorkingDir = Annotated[
    Text,
    AfterValidator(
        matching(
            r"\$(MA_(JOB_DIR|MOUNT_PATH)|\{MA_(JOB_DIR|MOUNT_PATH)\})(/[^$]{0,1000})?|[^$]{1,1000}", _WORKING_DIR_RULE
        )
    ),
]


class RoleSpec(Input):
    replicas: ReplicaCount = 1
    """How many have this role."""
    resources: Resources = Field(default_factory=Resources)
    """What differs from the job's `resources`."""
    flavor: EntryName | None = None
    """In place of the role's `resources`."""
    wait: bool | None = None
    """Whether the job waits for this role to exit. Without it, for all but the framework's servers."""


def _check_goal(goal: str) -> str:
    read_goal(goal)
    return goal


class TrainingSpec(BaseJobSpec):
    kind: Literal["training"] = "training"
    """Runs your own command."""
    framework: Annotated[Framework, BeforeValidator(any_case)] | None = None
    """Leave it out for a plain command."""
    command: Annotated[Words, PlainValidator(_read_command, json_schema_input_type=Words)] | None = None
    """Text runs in bash; a list is the exact argument vector."""
    args: Annotated[Words, PlainValidator(_read_words, json_schema_input_type=Words)] | None = None
    """They follow the command or the boot file: words, or text as for a shell. After a shell's `-c`, text is the
    script."""
    boot_file: Annotated[Text, Field(max_length=1000), AfterValidator(_check_boot_file)] | None = None
    """In place of `command`: a .py or .sh file in the code, run from its own folder. A .py file runs with `python`,
    `mpirun python` or `deepspeed`, as the framework needs."""
    hyperparameters: dict[OptionName, JsonValue] = Field(default_factory=dict)
    """Appended to the command as --name=value, or put where its text says "$@"."""
    roles: dict[str, RoleSpec] = Field(default_factory=dict)
    """In place of `replicas`, where roles differ. Each framework has its own."""
    min_available: ReplicaCount | None = None
    """The fewest replicas to start with, if not all fit. Only workers are left out."""
    environment: EntryName | None = None
    """In place of `image`: a conda or virtual environment that an administrator has registered. Not on a cluster."""
    requirements: Requirements | None = None
    """In place of `image`: packages for a virtual environment that is built once. The CLI and the SDK also take a
    file's name."""
    code: Annotated[str, AfterValidator(check_if_address)] | None = None
    """A folder to snapshot, which the client uploads and sends as its content hash; or a storage path."""
    code_name: FolderName = "code"
    """The code lies in $MA_JOB_DIR under this name. The name of the folder that it came from is filled in."""
    local_code_dir: MountPoint | None = None
    """Where the job sees $MA_JOB_DIR, such as /home/ma-user/work."""
    working_dir: WorkingDir | None = None
    """Where the command starts, as the job sees it. It must exist. A path is absolute, or starts at the code's folder,
    $MA_JOB_DIR or $MA_MOUNT_PATH."""
    inputs: dict[ChannelName, NamedInput] = Field(default_factory=dict)
    """Brought in before the start. A storage path alone will do for one."""
    outputs: dict[ChannelName, NamedOutput] = Field(default_factory=dict)
    """Uploaded while the job runs and at its end. A storage path alone will do for one."""
    metric_patterns: MetricPatterns = Field(default_factory=list)
    """Regular expressions for printed metrics of an unusual form. Each named group is a metric, or the `step`."""
    resume: Annotated[Literal["auto"], BeforeValidator(any_case)] | None = None
    """`auto` has a Hugging Face Trainer save when it is stopped, and carry on from its newest complete checkpoint."""
    checkpoint_interval: Duration | None = None
    """Under `resume: auto`, the longest time without a checkpoint. Without it, 10 minutes or so."""
    keep_checkpoints: KeptCheckpoints | None = None
    """How many of the latest checkpoints stay, besides the best. Without it, all stay."""
    best_by: Annotated[Text, Field(max_length=200), AfterValidator(_check_goal)] | None = None
    """The metric that chooses the best checkpoint: NAME, min:NAME or max:NAME. Without it, the validation loss."""
    in_place: AbsolutePath | None = None
    """In place of `code`: a folder to run in as it is. Only for an administrator on the server's machine, and not on a
    cluster."""

    @property
    def role_counts(self) -> dict[str, int]:
        """As asked for, in the order of the ranks."""
        given = {name: self.roles[name].replicas for name in ROLES[self.framework] if name in self.roles}
        return given or split_replicas(self.framework, self.replicas)

    @property
    def replica_count(self) -> int:
        return sum(self.role_counts.values())

    @property
    def unawaited_roles(self) -> set[str]:
        """These are stopped once the others have succeeded."""
        chosen = {name: role.wait for name, role in self.roles.items()}
        serving = serving_roles(self.framework, self.role_counts)
        return {
            name for name in self.role_counts if (name in serving if chosen.get(name) is None else not chosen[name])
        }

    @property
    def has_idle_launcher(self) -> bool:
        """An MPI launcher that is named beside workers runs no rank, and so takes none of the job's resources."""
        return "launcher" in self.roles and WORKER in self.roles

    @property
    def fewest_replicas(self) -> int:
        """With fewer, nothing would train."""
        counts = self.role_counts
        others = counts.keys() - {WORKER}
        needs_worker = self.has_idle_launcher or "ps" in counts or not (others - self.unawaited_roles - {"evaluator"})
        return sum(counts[name] for name in others) + int(needs_worker and WORKER in counts)

    def read_command(self, boot_path: str | None = None) -> CommandLine:
        """Without hyperparameters and paths. `boot_path` is where the job sees its boot file."""
        if self.boot_file is None:
            return read_command_line(self.command or (), self.args or ())
        program = ("bash",) if self.boot_file.endswith(".sh") else _BOOT_WORDS.get(self.framework or "", ("python",))
        return read_command_line([*program, boot_path or f"./{self.boot_file}"], self.args or ())

    @model_validator(mode="before")
    @classmethod
    def _read_modelarts_forms(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        code, boot_file = data.get("code"), data.get("boot_file")
        if isinstance(code, str) and isinstance(boot_file, str) and (code.startswith("/") or "://" in code):
            data = data | {"boot_file": boot_file.removeprefix(f"{code.rstrip('/')}/")}
        return data

    @model_validator(mode="after")
    def _check_command(self) -> Self:
        if (self.command is None) == (self.boot_file is None):
            problem = "is required, or a `boot_file`" if self.command is None else "give it or `boot_file`, not both"
            raise key_error("command", problem)
        try:
            line = self.read_command()
        except ValueError as error:
            raise key_error("args", str(error)) from None
        # A path that the script takes from its variable is not missed among the arguments.
        paths = [
            name
            for name, channel in (self.inputs | self.outputs).items()
            if channel.pass_as == "argument" or (channel.pass_as == "both" and not line.mentions(rf"\$\{{?{name}\b"))
        ]
        if (self.hyperparameters or paths) and not line.takes_options:
            what = "the hyperparameters" if self.hyperparameters else f"--{paths[0]}"
            advice = f"Write {PLACEHOLDER} where they belong, as in: python train.py {PLACEHOLDER} | tee log"
            advice += "" if self.hyperparameters else ", or give inputs and outputs `pass_as: variable`"
            raise key_error(
                "args" if self.args else "command", f"it is not clear which part of it takes {what}. {advice}"
            )
        if excess := argument_problem(line.argv(as_options(self.hyperparameters))):
            raise key_error("hyperparameters" if self.hyperparameters else "args", f"the command then {excess}")
        return self

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        for key, names in (("env", self.env), ("secrets", self.secrets)):
            for name in filter(is_per_replica, names if self.replica_count > 1 else ()):
                raise key_error(f"{key}.{name}", "Trainshed sets this variable for each replica of a gang. Remove it")
        return self

    @model_validator(mode="after")
    def _check_resume(self) -> Self:
        if self.resume is None and self.checkpoint_interval is not None:
            raise key_error("checkpoint_interval", "only `resume: auto` makes checkpoints. Add it, or remove this")
        if self.resume is not None and self.read_command().mentions(_REPLACES_PYTHONPATH):
            advice = "Set it under `env`, or keep the old value, as in PYTHONPATH=$PYTHONPATH:src"
            raise key_error("resume", f"it works through PYTHONPATH, which the command replaces. {advice}")
        return self

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        for name in self.inputs.keys() & self.outputs.keys():
            raise key_error(f"outputs.{name}", "an input has this name too. Rename one of them")
        for key, channels in (("inputs", self.inputs), ("outputs", self.outputs)):
            if len(channels) > MAX_CHANNELS:
                raise key_error(key, f"a job has at most {MAX_CHANNELS}. Name a folder that holds several")
            for name, channel in channels.items():
                if channel.pass_as != "variable" and name in self.hyperparameters:
                    problem = f"--{name} is also a hyperparameter. Rename one of them, or set `pass_as: variable`"
                    raise key_error(f"{key}.{name}", problem)
                if channel.pass_as != "argument" and (name in self.env or name in self.secrets or is_reserved(name)):
                    problem = f"the job already has a variable {name}. Choose another name, or set `pass_as: argument`"
                    raise key_error(f"{key}.{name}", problem)
        return self

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        for key in ("code", "local_code_dir"):
            if self.in_place is not None and getattr(self, key) is not None:
                raise key_error("in_place", f"a job that runs in place has no copy of its code. Remove it or `{key}`")
        software = [key for key in ("image", "environment", "requirements") if getattr(self, key) is not None]
        if len(software) > 1:
            raise key_error(software[1], f"give either `{software[0]}` or `{software[1]}`, not both")
        if self.local_code_dir not in (None, str(JOB_DIR)):
            for path in (str(MOUNT_PATH), *(mount.path for mount in self.mounts)):
                if overlap(path, str(self.local_code_dir)):
                    raise key_error(
                        "local_code_dir", f"it clashes with {path}. Choose a path of its own, such as /code"
                    )
        return self

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.roles and self.replicas != 1:
            raise key_error("replicas", "give either `replicas` or `roles`, not both")
        for name, role in self.roles.items():
            if name not in ROLES[self.framework]:
                owner = self.framework or "a job without a framework"
                raise key_error(f"roles.{name}", f"{owner} has no such role. {suggest(name, ROLES[self.framework])}")
            if name in SINGLE_ROLES and role.replicas != 1:
                raise key_error(f"roles.{name}.replicas", f"there is one {name}. Put the other replicas under `worker`")
            inherits = self.flavor and not (name == "launcher" and self.has_idle_launcher)
            if (role.flavor or inherits) and role.resources.is_given:
                raise key_error(f"roles.{name}.resources", "give either `flavor` or `resources`, not both")
            if self.framework == "mpi" and role.wait is not None:
                raise key_error(f"roles.{name}.wait", "an MPI job ends with its launcher. Remove it")
        counts = self.role_counts
        if self.framework == "mpi" and "launcher" not in counts:
            raise key_error("roles", "an MPI job needs a `launcher`. Add `launcher: {}`, or give `replicas` instead")
        if self.framework == "tensorflow" and not {"chief", WORKER} & counts.keys():
            raise key_error("roles", "nothing would train. Add a `chief` or a `worker`")
        if self.unawaited_roles == counts.keys():
            raise key_error("roles", "the job must wait for one of them. Remove a `wait: false`")
        if self.replica_count > MAX_REPLICAS:
            raise key_error("roles", f"a job has at most {MAX_REPLICAS} replicas")
        return self

    @model_validator(mode="after")
    def _check_min_available(self) -> Self:
        least, fewest = self.min_available, self.fewest_replicas
        if least is not None and least > self.replica_count:
            raise key_error("min_available", f"{least} is more than the job's {self.replica_count} replicas")
        if least is not None and least < fewest:
            raise key_error("min_available", f"the job cannot train with {least}. Its roles need at least {fewest}")
        return self
