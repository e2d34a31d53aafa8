"""Checks that take a pod: admission, priorities, images, and the way from the scheduler to the shared volume."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trainshed.backends.kubernetes.api import Refused
from trainshed.backends.kubernetes.quantities import memory_limit_bytes
from trainshed.doctor.finding import Finding, Level
from trainshed.doctor.trial import Result, Stage, Trials
from trainshed.home import Home
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.units import describe_size

#: For pods that are never made.
_ANY_IMAGE = "localhost/unused"
_ENGINE_VERSIONS = """python3 -c 'from importlib.metadata import version
print("LLaMA-Factory", version("llamafactory"), "and torch", version("torch"))'"""
_OTHER_VOLUME, _NOT_WRITABLE = 3, 4
_SHARING = f"[ -e /trial/asked ] || exit {_OTHER_VOLUME}; : >/trial/answered || exit {_NOT_WRITABLE}"
_BUILD_ENGINE = "Build deploy/containers/engine.Containerfile, push it, and set `kubernetes.engine_image`."


def check_admission(trials: Trials) -> Finding:
    if refusal := trials.refusal(trials.pod(_ANY_IMAGE)):
        fix = "Change that policy or quota for the namespace. Under Pod Security, the server must not run as root."
        return Finding("admission", Level.FAILED, refusal, fix)
    pod, subject = trials.pod(_ANY_IMAGE), "A job that states no `resources.memory`"
    pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "100m"}}
    try:
        limit_bytes = memory_limit_bytes(trials.admitted(pod))
    except Refused as error:
        fix = "Have every job state its memory, or change that policy or quota."
        return Finding("admission", Level.WARNING, f"{subject} does not start. {error.message}", fix)
    if limit_bytes:
        fix = "Have every job state its memory, or raise or remove the default of the namespace's LimitRange."
        return Finding("admission", Level.WARNING, f"{subject} is limited to {describe_size(limit_bytes)}.", fix)
    return Finding("admission", Level.OK, "The namespace admits a pod that is confined as a job's is.")


def check_priorities(trials: Trials, settings: KubernetesSettings) -> Finding:
    """By asking for a pod of each class, which takes no right to read the classes."""
    if not (classes := list(dict.fromkeys(settings.priority_classes.values()))):
        return Finding("priorities", Level.OK, "No PriorityClass is set, so priorities count only in Trainshed.")
    refusals = (trials.refusal(trials.pod(_ANY_IMAGE, priorityClassName=name)) for name in classes)
    if refusal := next(filter(None, refusals), None):
        fix = "Create the PriorityClass, as the Helm chart does, or take it out of `kubernetes.priority_classes`."
        return Finding("priorities", Level.FAILED, refusal, fix)
    return Finding("priorities", Level.OK, f"Pods may have the PriorityClasses {', '.join(classes)}.")


def check_images(trials: Trials, settings: KubernetesSettings) -> tuple[list[Finding], str | None]:
    """Also returns an image that starts, if one does."""
    default, engine = settings.default_image, settings.engine_image

    def run(image: str | None, script: str) -> Result | None:
        return trials.run(trials.pod(image, script)) if image else None

    with ThreadPoolExecutor() as pool:
        plain, tuning = pool.map(run, (default, engine), ("true", _ENGINE_VERSIONS))
    results = ((default, plain), (engine, tuning))
    started = [image for image, result in results if result and result.stage is Stage.ENDED]
    return [_default_image(default, plain), _engine_image(engine, tuning)], next(iter(started), None)


def _default_image(image: str | None, result: Result | None) -> Finding:
    if image is None or result is None:
        detail = "There is no default image, so a training job needs one of its own, or of its pool."
        return Finding("image", Level.WARNING, detail, "Set `kubernetes.default_image`. The engine's image will do.")
    return _unstarted("image", image, result) or Finding("image", Level.OK, f"{image} ran on {result.node}.")


def _engine_image(image: str | None, result: Result | None) -> Finding:
    if image is None or result is None:
        detail = "There is no engine image, so a fine-tune or an evaluation needs one of its own."
        return Finding("engine", Level.WARNING, detail, _BUILD_ENGINE)
    if finding := _unstarted("engine", image, result):
        return finding
    if result.exit_code:
        return Finding("engine", Level.FAILED, f"{image} has no python3 with LLaMA-Factory and torch.", _BUILD_ENGINE)
    return Finding("engine", Level.OK, f"{image} ran on {result.node}, and has {result.message}.")


def _unstarted(name: str, image: str, result: Result) -> Finding | None:
    if result.stage is not Stage.NOT_STARTED:
        return _held_up(name, f"A pod of {image}", result)
    # The advice to a job's author, who can name a secret of their own, does not fit here.
    cause = result.message.partition(" If the name is right")[0]
    fix = "Correct the address, or name a Secret for its registry in the chart's `imagePullSecrets`."
    return Finding(name, Level.FAILED, f"{image} does not start on {result.node}. {cause}", fix)


def _held_up(name: str, subject: str, result: Result) -> Finding | None:
    if result.stage is Stage.REFUSED:
        return Finding(name, Level.FAILED, result.message, "Change that policy or quota for the namespace.")
    if result.stage is Stage.SLOW:
        fix = "A large image takes minutes to pull. Check again later."
        return Finding(name, Level.WARNING, f"{subject} has not started on {result.node} yet.", fix)
    if result.stage is not Stage.UNPLACED:
        return None
    if result.message:
        fix = "Check again when a node has room for a tenth of a CPU."
        return Finding(name, Level.WARNING, f"{subject} found no node: {result.message}.", fix)
    fix = "See that the scheduler runs. For Volcano's: kubectl --namespace volcano-system get pods"
    return Finding(name, Level.FAILED, f"{subject} was given no node, and no reason.", fix)


def check_like_a_job(
    trials: Trials, home: Home, settings: KubernetesSettings, image: str | None, *, has_volcano: bool
) -> Finding:
    """A pod goes through the jobs' scheduler, and reads and writes in a folder of the home."""
    root = (settings.mount_path or home.path).resolve()
    if not home.path.is_relative_to(root):
        fix = "Change TRAINSHED_HOME, or `kubernetes.mount_path`."
        return Finding("trial", Level.FAILED, f"The home, {home.path}, does not lie on the volume, {root}.", fix)
    if image is None:
        detail = "No pod has tried the scheduler and the volume, for want of an image that starts."
        return Finding("trial", Level.WARNING, detail, "Set `kubernetes.default_image`, and check again.")
    try:
        with tempfile.TemporaryDirectory(prefix=".doctor-", dir=home.path if home.path.exists() else root) as folder:
            Path(folder, "asked").touch()
            volume = {"name": "shared", "persistentVolumeClaim": {"claimName": settings.claim}}
            pod = trials.pod(image, _SHARING, volumes=[volume])
            mount = {"name": "shared", "mountPath": "/trial", "subPath": str(Path(folder).relative_to(root))}
            pod["spec"]["containers"][0]["volumeMounts"] = [mount]
            result = trials.run(pod, as_gang=has_volcano)
    except OSError as error:
        fix = "Give the volume's top folder to the server's user. The chart's `volume.chown` does."
        return Finding("trial", Level.FAILED, f"Cannot write to {root}: {error.strerror}.", fix)
    return _held_up("trial", "A pod that is scheduled as a job's", result) or _sharing(result, settings, root)


def _sharing(result: Result, settings: KubernetesSettings, root: Path) -> Finding:
    pod = f"A pod on {result.node}"
    if result.stage is Stage.NOT_STARTED:
        fix = "Every node needs the volume's driver, and NFS needs no_root_squash, as the kubelet enters the home."
        return Finding("trial", Level.FAILED, f"{pod} did not start with the volume. {result.message}", fix)
    if result.exit_code == _OTHER_VOLUME:
        fix = f"{root} must be the top folder of the claim {settings.claim}. Correct `kubernetes.mount_path`."
        return Finding("trial", Level.FAILED, f"{pod} does not see a file that was written in {root}.", fix)
    if result.exit_code:
        fix = "The volume must be writable, and keep its files' owners as they are."
        return Finding("trial", Level.FAILED, f"{pod} cannot write to the volume, as the server's own user.", fix)
    return Finding("trial", Level.OK, f"{pod} was scheduled as a job's is, and read and wrote in the home.")
