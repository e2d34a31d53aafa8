"""What a back end is asked to run, and what is needed to work that out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

from trainshed.agent.watch import DEFAULT_MAX_LOG_BYTES, Watch
from trainshed.jobfolder.layout import JobFolder
from trainshed.scheduler.model import Placement, Queue, Request, Slot


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Mount:
    #: A folder that an administrator registered, and where the job sees it.
    source: Path
    target: str
    read_only: bool
    #: The source is a folder or a file of the platform's own instead, which no job can replace.
    is_own: bool = False


@dataclass(frozen=True)
class Image:
    #: With its registry's host. For an archive, the image's id: sha256: and the hash of its configuration.
    address: str
    #: In the form of `docker save`, checked, and without tags. It is loaded where the id is not there yet.
    archive: Path | None = None
    #: A user and a password. They must reach no lasting file.
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    #: The registry speaks plain HTTP, or has a certificate that is not to be checked.
    insecure: bool = False
    #: A copy that the machine has will do. Otherwise the registry is asked, as the copy may be another tenant's.
    may_use_local: bool = False
    #: On a cluster: an administrator chose it, for jobs that name none.
    is_default: bool = False
    pull_timeout_seconds: float | None = None


@dataclass(frozen=True)
class Volume:
    """A storage as a cluster knows it. Without a claim or an export, it is a folder of every node."""

    #: Where the server sees it.
    path: Path
    claim: str | None = None
    export: str | None = None


@dataclass(frozen=True)
class Admitted:
    """What a cluster's scheduler is told of ours' decision."""

    request: Request
    queue: Queue
    node_scores: Mapping[str, float] = field(default_factory=dict)
    #: Cordoned in Trainshed, which the cluster does not know.
    closed_nodes: tuple[str, ...] = ()
    #: Of all its nodes.
    architecture: str = ""


@dataclass(frozen=True)
class Confinement:
    """All that a confined replica sees beside its mounts and the system's programs, each at its usual path."""

    #: The platform's own folders and files. None may lie inside a folder that a job can write to.
    writable: tuple[Path, ...]
    readable: tuple[Path, ...] = ()
    #: Roots of registered environments.
    environments: tuple[Path, ...] = ()
    #: Each brings its virtual environment and the installation behind that.
    interpreters: tuple[Path, ...] = ()
    #: Left out if they do not exist.
    certificates: tuple[Path, ...] = ()
    #: Shared software that must stay read-only even if a writable mount holds it.
    guarded: tuple[Path, ...] = ()


@dataclass(frozen=True)
class ReplicaLaunch:
    slot: Slot
    command: Command
    cwd: Path
    watch: Watch = field(default_factory=Watch, kw_only=True)
    #: Runs first, as the platform's work: its standard output is progress, and its failure a failure to start.
    setup: Command | None = None
    #: Holds for the command, not for its set-up. A container sees only its mounts: just `guarded` counts.
    confinement: Confinement | None = None
    mounts: tuple[Mount, ...] = ()
    #: For set-up that runs code of the user's choosing. It gets no mounts. Missing writable folders are created.
    setup_confinement: Confinement | None = None


@dataclass(frozen=True)
class Launch:
    """Every kind of job compiles to this, so a back end never learns what a framework or a fine-tune is."""

    replicas: tuple[ReplicaLaunch, ...]
    grace_seconds: float
    #: By path under the attempt's `generated` folder. Those that start with #! are executable.
    files: Mapping[str, bytes] = field(default_factory=dict)
    #: The replicas run in containers of it. Variables of a command are added to the image's own.
    image: Image | None = None
    #: UID or UID:GID.
    user: str | None = None
    shared_memory_bytes: int | None = None
    annotations: Mapping[str, str] = field(default_factory=dict)
    #: A name for each replica, by which the others reach it. These resolve in a container, and where there are mounts.
    host_names: tuple[str, ...] = ()
    #: Further paths that lead to folders of the job's, where there are mounts but no container.
    aliases: Mapping[Path, Path] = field(default_factory=dict)
    #: Further variables of every command. A back end writes them to no file, and masks them in what it records.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: The back end creates it.
    user_home: Path | None = None
    #: These two are for a cluster.
    admitted: Admitted | None = None
    volumes: tuple[Volume, ...] = ()


@dataclass(frozen=True)
class Addresses:
    """Where the replicas of an attempt meet."""

    #: The address that all replicas share. None where each has its own, and is reached by its host name.
    master_host: str | None
    master_port: int
    #: The network interface that they must use, if a framework's own guess would be wrong.
    interface: str | None = None
    #: One for each replica, for frameworks in which each of them listens.
    ports: Sequence[int] = ()


@dataclass(frozen=True)
class Engine:
    root: Path
    accelerator: str
    #: Where the environment's Python is, or will be once it is built.
    python: Path
    #: The engine's own code, by file name.
    sources: Mapping[str, bytes]


@dataclass(frozen=True)
class Host:
    """The server's own installation."""

    python: Path
    env: Mapping[str, str]
    engine: Engine


@dataclass(frozen=True)
class Weights:
    #: A model as a user names it, or a folder of the server's.
    base: str | Path
    adapter: Path | None = None
    #: The record of a fine-tune, which holds the base's revision.
    record: Path | None = None
    #: Of the base, where the hub knows it.
    revision: str | None = None
    #: Of the weights that the adapter was trained on, which are then checked as they are loaded.
    fingerprint: str | None = None
    #: The adapter was trained on a base of so few bits.
    quantization_bit: int | None = None
    #: It scores answers, and writes none.
    is_reward: bool = False
    #: Those of the hub that hold it, which a confined job or a container must be shown.
    folders: tuple[Path, ...] = ()


@dataclass(frozen=True)
class TunedModel:
    """The result of an earlier fine-tune, or one of its checkpoints."""

    result: Weights
    #: What that fine-tune began with.
    start: Weights
    #: Its folder, then those of the fine-tunes that it continued.
    lineage: tuple[JobFolder, ...]
    quantization_bit: int | None = None


@dataclass(frozen=True)
class EnvironmentBuild:
    """Where and how a job's `requirements` are installed."""

    #: It serves one user and one list of requirements.
    folder: Path
    #: The variables of the build, with pip's settings.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Files and folders that those settings name.
    readable: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Inputs:
    """What the names in a spec stand for, and what follows from whose job it is."""

    snapshot: Path | None = None
    dataset: Path | None = None
    evaluation_dataset: Path | None = None
    #: An evaluation's files of predictions, by field.
    predictions: Mapping[str, Path] = field(default_factory=dict)
    #: The model that is evaluated, or trained on.
    tuned: TunedModel | None = None
    reward_model: TunedModel | None = None
    #: The models that the spec names itself, by their pinned references.
    models: Mapping[str, Weights] = field(default_factory=dict)
    #: The newest complete checkpoint: in the job's folder, or, as text, where the job sees it on a mount.
    resume_from: Path | str | None = None
    #: The root of a conda or virtual environment, in place of the server's or the submitter's Python.
    environment: Path | None = None
    requirements: EnvironmentBuild | None = None
    image: Image | None = None
    #: A target inside the job's folder, such as a named input's, is given as the server sees it.
    mounts: tuple[Mount, ...] = ()
    #: Values by variable. They must reach no file, and are masked in logs.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_log_bytes: int = DEFAULT_MAX_LOG_BYTES
    #: The owner's lasting home. Set for every job that is not an administrator's.
    user_home: Path | None = None
    confined: bool = False
    #: Whether a job without a container can be given mounts here.
    can_mount: bool = False
    #: As in `Launch`.
    admitted: Admitted | None = None
    volumes: tuple[Volume, ...] = ()


@dataclass(frozen=True)
class LaunchContext:
    job_id: str
    attempt: int
    folder: JobFolder
    placement: Placement
    addresses: Addresses
    inputs: Inputs
    host: Host
    #: For listeners among the replicas. It goes only into generated files, which are written once for an attempt.
    secret: str = field(default_factory=token_hex, repr=False)
