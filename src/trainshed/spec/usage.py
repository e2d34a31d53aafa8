"""What the server answers about the resources that a job has used."""

from trainshed.spec.replies import Reply


class GpuUsage(Reply):
    index: int
    """The card's number on its node."""
    percent: list[float | None]
    """The share of the time in which the card was computing, for anyone."""
    memory_bytes: list[int | None]


class ReplicaUsage(Reply):
    """Each list has one item for each sample: a mean, or for memory a peak. Null is what could not be measured."""

    attempt: int
    replica: str
    times: list[float]
    """When each sample ends, in seconds since 1970, UTC."""
    seconds: list[float]
    """How long each is. Older samples of a long job are merged."""
    cpus: list[float]
    """1 is one processor in full use."""
    memory_bytes: list[int]
    sent_bytes_per_second: list[float | None]
    """Over TCP connections that were open when the sample was taken."""
    received_bytes_per_second: list[float | None]
    gpus: list[GpuUsage]


class Usage(Reply):
    replicas: list[ReplicaUsage]
