"""`requirements:` -> a set-up step. See agent/shipped/build_requirements.py."""

from dataclasses import replace

from trainshed.agent.pod.places import PATH_VARIABLE
from trainshed.launch.model import Command, Confinement, EnvironmentBuild, Launch, LaunchContext, ReplicaLaunch
from trainshed.launch.paths import seen
from trainshed.launch.programs import generated_path, program_argv, source

_BUILDER, _FILE = "build_requirements.py", "requirements.txt"


def inside_environment(context: LaunchContext) -> LaunchContext:
    """The context in which the job's command runs."""
    if (build := context.inputs.requirements) is None:
        return context
    return replace(context, inputs=replace(context.inputs, environment=build.folder / "venv"))


def with_requirements(launch: Launch, context: LaunchContext, lines: list[str] | str | None) -> Launch:
    if (build := context.inputs.requirements) is None or not isinstance(lines, list):
        return launch
    files = {**launch.files, **source(_BUILDER), _FILE: "".join(f"{line}\n" for line in lines).encode()}
    replicas = (_set_up(replica, context, build, builds=rank == 0) for rank, replica in enumerate(launch.replicas))
    return replace(launch, replicas=tuple(replicas), files=files)


def _set_up(replica: ReplicaLaunch, context: LaunchContext, build: EnvironmentBuild, *, builds: bool) -> ReplicaLaunch:
    """The first replica builds, since its progress is the job's."""
    python, folder = context.host.python, str(seen(context, build.folder))
    words = ("build", folder, generated_path(context, _FILE)) if builds else ("wait", folder)
    replica = replace(replica, setup=Command((*program_argv(context, _BUILDER, python), *words), build.env))
    if (shown := replica.confinement) is None:
        return replica
    if context.inputs.image is not None:  # only in a pod, where the set-up and the command have one container
        env = {**replica.command.env, "VIRTUAL_ENV": f"{folder}/venv", PATH_VARIABLE: f"{folder}/venv/bin"}
        confinement = replace(shown, writable=(*shown.writable, build.folder))
        return replace(replica, command=replace(replica.command, env=env), confinement=confinement)
    # The whole folder, and nothing that is found through it: a package's build may have left links there.
    confinement = replace(shown, readable=(*shown.readable, build.folder), environments=(), interpreters=(python,))
    for_setup = Confinement(
        writable=(build.folder,),
        readable=(context.folder.generated(context.attempt),),
        interpreters=(python,),
        certificates=build.readable,
        guarded=shown.guarded,
    )
    return replace(replica, confinement=confinement, setup_confinement=for_setup)
