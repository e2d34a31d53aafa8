"""What a job asks for beside what is free. It is only a hint: the scheduler decides."""

from collections.abc import Iterable, Mapping

from trainshed.console.job_fields.fields import shown
from trainshed.console.job_fields.settings import Settings, as_mapping, get
from trainshed.console.job_fields.training import role_counts
from trainshed.spec.catalog import Flavor, Queue
from trainshed.spec.frameworks import WORKER
from trainshed.spec.node import NodeStatus
from trainshed.spec.units import count


def describe_capacity(
    job: Settings, flavors: Mapping[str, Flavor], nodes: Iterable[NodeStatus], pool: str | None, queue: Queue | None
) -> tuple[str, bool]:
    """The sentence, and whether enough is free. `queue` is None where it is not known yet."""
    flavor = flavors.get(shown(job.get("flavor")))
    usable = [n for n in nodes if (n.state, n.scenario) == ("ready", "training") and pool in (None, n.pool)]
    usable = [node for node in usable if flavor is None or _has(node, flavor)]
    has_gpus = any(node.total.gpu for node in usable)
    is_training = job.get("kind") == "training"
    if gpus := _asked(job, flavors, "gpu", int(has_gpus and not is_training)):
        free, where = _free(usable, queue, "gpu")
        return f"Needs {count(gpus, 'GPU')}, {_are(free)} free{where}.", gpus <= free
    free, where = _free(usable, queue, "cpu")
    if cpus := _asked(job, flavors, "cpu", int(is_training)):
        return f"Needs {count(cpus, 'CPU')}, {_are(free)} free{where}.", cpus <= free
    return f"Takes a node's CPUs, {_are(free)} free{where}.", free > 0


def _free(nodes: Iterable[NodeStatus], queue: Queue | None, resource: str) -> tuple[float, str]:
    """On the nodes; or in the queue's quota, with words that say so, if that is less."""
    free = sum(getattr(node.free, resource) for node in nodes)
    if queue is None or (quota := getattr(queue, f"max_{resource}")) is None:
        return free, ""
    left = max(quota - getattr(queue.used, resource), 0)
    return (left, " in the queue's quota") if left < free else (free, "")


def _asked(job: Settings, flavors: Mapping[str, Flavor], resource: str, default: int) -> float:
    total, roles = 0.0, as_mapping(job.get("roles"))
    for name, replicas in role_counts(job).items():
        own = as_mapping(roles.get(name))
        inherited = {} if name == "launcher" and WORKER in roles else job
        if flavor := flavors.get(shown(own.get("flavor") or inherited.get("flavor"))):
            given = [flavor.gpu * flavor.gpu_compute_percent / 100 if resource == "gpu" else flavor.cpu]
        else:
            given = [get(each, f"resources.{resource}") for each in (own, inherited)]
        total += replicas * next((each for each in given if isinstance(each, int | float)), default)
    return total


def _has(node: NodeStatus, flavor: Flavor) -> bool:
    pairs = zip(
        (flavor.architecture, flavor.vendor, flavor.accelerator),
        (node.architecture, node.vendor, node.accelerator),
        strict=True,
    )
    return all((wanted or "").casefold() in (present or "").casefold() for wanted, present in pairs)


def _are(free: float) -> str:
    return f"{round(free, 2):g} {'is' if free == 1 else 'are'}"
