"""Where the Pythons of a job are."""

from datetime import datetime

from trainshed.spec.replies import Reply


class Frame(Reply):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


class ThreadStack(Reply):
    name: str
    frames: list[Frame]


class StackOwner(Reply):
    replica: str
    pid: int
    rank: int | None
    """As its launcher numbered it."""


class Stack(Reply):
    """One place, and all the processes that are there."""

    label: str
    """Those processes, in words."""
    role: str
    """`rank`; `launcher`, such as torchrun; or `helper`, such as a data loader's worker."""
    differs: bool
    """These are the ranks to look at first."""
    processes: list[StackOwner]
    frames: list[Frame]
    """Of the main thread, the innermost last."""
    other_threads: list[ThreadStack]
    """Of the first of the processes, and only if its main thread waits for another."""
    problem: str | None
    """Why there are no frames."""


class Stacks(Reply):
    attempt: int
    taken_at: datetime
    summary: str
    stacks: list[Stack]
    """Those that differ come first."""
    notes: list[str]
    """Such as the replicas that have ended, or did not answer."""
