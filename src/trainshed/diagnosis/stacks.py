"""What the processes of a job answered -> their stacks, compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from trainshed.diagnosis.lines import printable, split_lines
from trainshed.diagnosis.tracebacks import own_frame, read_frame
from trainshed.jobfolder.stacks import Answer
from trainshed.spec.stacks import Frame, Stack, StackOwner, Stacks, ThreadStack

_PROBLEMS = {
    "no_hook": "it runs without Trainshed's start-up hook, as when a command replaces $PYTHONPATH or uses -I or -S",
    "exiting": "its script has ended or failed, and it waits on its way out, as in MPI_Finalize",
    "suspended": "it is suspended, by SIGSTOP or a debugger",
    "in_kernel": "it is held up in the kernel, as by a disk, a network mount or a driver that does not answer",
    "not_asked": "there was no time left to ask it",
}
_SILENT = "it did not answer"
# These are matched against a frame's FILE:FUNCTION.
_LAUNCHER = re.compile(
    r"torch/distributed/(run|launch)\.py:|deepspeed/launcher/|accelerate/commands/launch\.py:"
    r"|/deepspeed_shim\.py:|torch/multiprocessing/spawn\.py:join$|/processes\.py:has_started_others$"
)
_HELPER = re.compile(r":_worker_loop$|multiprocessing/resource_tracker\.py:|/compile_worker/|/wandb/sdk/service/")
_WAITS_FOR_CHILD = re.compile(r"/(subprocess|popen_fork)\.py:")
_COLLECTIVE = re.compile(r"torch/distributed/distributed_c10d\.py:|deepspeed/comm/|/horovod/|/collective_ops\.py:")
_MAX_STACKS = 40
_MAX_FRAMES = 100
_MAX_THREADS = 20
_MAX_NAMED = 8


@dataclass
class _Process:
    replica: str
    answer: Answer
    frames: list[Frame]
    role: str = "rank"

    @property
    def rank(self) -> int | None:
        text = self.answer.rank.partition(":")[0]
        return int(text) if re.fullmatch("[0-9]{1,7}", text) and self.role == "rank" else None

    def is_in(self, pattern: re.Pattern[str], last: int = 0) -> bool:
        return any(pattern.search(f"{frame.file}:{frame.function}") for frame in self.frames[-last:])


def compare_stacks(replies: Mapping[str, Sequence[Answer] | str], attempt: int, taken_at: datetime) -> Stacks:
    """`replies` has, for each replica, its answers or a clause on why there are none."""
    notes = [f"Replica {name} {reply}." for name, reply in replies.items() if isinstance(reply, str)]
    processes = [p for name, reply in replies.items() if not isinstance(reply, str) for p in _with_roles(name, reply)]
    groups: defaultdict[tuple[str, ...], list[_Process]] = defaultdict(list)
    for process in processes:
        groups[process.role, process.answer.problem, *map(str, process.frames)].append(process)
    ranks = [group for group in groups.values() if group[0].role == "rank"]
    odd = _odd_ones(ranks)
    numbers = Counter(process.rank for group in ranks for process in group)
    stacks = [_stack(group, any(group is each for each in odd), numbers) for group in groups.values()]
    stacks.sort(key=lambda stack: (not stack.differs, stack.role != "rank", not stack.frames))
    if len(stacks) > _MAX_STACKS:
        notes.append(f"{len(stacks) - _MAX_STACKS} more stacks are left out.")
    summary = " ".join([_summary([stack for stack in stacks if stack.role == "rank"]), *notes[:1]])
    return Stacks(attempt=attempt, taken_at=taken_at, summary=summary, stacks=stacks[:_MAX_STACKS], notes=notes[:100])


def _with_roles(replica: str, answers: Sequence[Answer]) -> list[_Process]:
    by_pid = {each.pid: _Process(replica, each, _frames(split_lines(each.main))) for each in answers}
    for process in by_pid.values():
        if process.is_in(_HELPER):
            process.role = "helper"
        elif process.is_in(_LAUNCHER):
            process.role = "launcher"
    for process in by_pid.values():
        for above in (by_pid[pid] for pid in process.answer.ancestors if pid in by_pid):
            if process.role == "helper" or above.role == "launcher":
                continue
            is_waited_for = above.is_in(_WAITS_FOR_CHILD, last=1) or not above.frames
            if above.role == "rank" and (process.role == "launcher" or is_waited_for) and process.frames:
                above.role = "launcher"
            elif above.answer.rank == process.answer.rank or not process.frames:
                process.role = "helper"
    return list(by_pid.values())


def _frames(lines: Sequence[str]) -> list[Frame]:
    """They are told innermost first."""
    return [frame for frame in map(read_frame, lines) if frame][:_MAX_FRAMES][::-1]


def _odd_ones(groups: Sequence[list[_Process]]) -> list[list[_Process]]:
    """Ranks in a collective call wait for those that are not, however many. Otherwise the fewer are the odd ones."""
    known = [group for group in groups if group[0].answer.problem not in ("no_hook", "not_asked")]
    outside = [group for group in known if not group[0].is_in(_COLLECTIVE)]
    if 0 < len(outside) < len(known):
        return outside
    silent = [group for group in known if not group[0].frames]
    if 0 < len(silent) < len(known):
        return silent
    most = max(map(len, known), default=0)
    return [group for group in known if len(group) < most] if sum(len(g) == most for g in known) == 1 else []


def _stack(group: Sequence[_Process], differs: bool, numbers: Mapping[int | None, int]) -> Stack:
    first = group[0]
    return Stack(
        label=_label(group, numbers),
        role=first.role,
        differs=differs,
        processes=[StackOwner(replica=each.replica, pid=each.answer.pid, rank=each.rank) for each in group],
        frames=first.frames,
        other_threads=_threads(first.answer.others),
        problem=None if first.frames else _PROBLEMS.get(first.answer.problem, _SILENT),
    )


def _threads(text: str) -> list[ThreadStack]:
    parts = [split_lines(part) for part in f"\n{text}".split("\nThread ")[1 : _MAX_THREADS + 1]]
    return [ThreadStack(name=printable(lines[0], 100), frames=_frames(lines[1:])) for lines in parts]


def _label(group: Sequence[_Process], numbers: Mapping[int | None, int]) -> str:
    if all(each.rank is not None and numbers[each.rank] == 1 for each in group):
        noun, names = "rank", [str(rank) for rank in sorted(each.rank or 0 for each in group)]
    else:
        noun, names = "process", [f"{each.answer.pid} of {each.replica}" for each in group]
    if len(names) == 1:
        return f"{noun} {names[0]}"
    if len(names) > _MAX_NAMED:
        names[_MAX_NAMED - 1 :] = [f"{len(names) - _MAX_NAMED + 1} more"]
    return f"{noun}{'s' if noun == 'rank' else 'es'} {', '.join(names[:-1])} and {names[-1]}"


def _summary(ranks: Sequence[Stack]) -> str:
    if not ranks:
        return "No Python of the job's own was found, so there are no stacks to compare."
    if len(ranks) == 1:
        (only,) = ranks
        if only.problem:
            return f"There is no stack of {only.label}: {only.problem}."
        return (
            f"It is {_where(only)}."
            if len(only.processes) == 1
            else f"All {len(only.processes)} ranks are {_where(only)}."
        )
    if not ranks[0].differs:
        return f"The ranks are in {len(ranks)} places: {_clause(ranks[0])}, and {_clause(ranks[1])}."
    odd, usual = ranks[0], next(stack for stack in ranks if not stack.differs)
    is_one = len(odd.processes) == 1
    state = odd.problem or f"{'it is' if is_one else 'they are'} {_where(odd)}"
    return f"{odd.label[0].upper()}{odd.label[1:]} differ{'s' * is_one}: {state}, while {_clause(usual)}."


def _clause(stack: Stack) -> str:
    verb = "is" if len(stack.processes) == 1 else "are"
    return f"{stack.label} {verb} {_where(stack)}" if stack.frames else f"{stack.label} gave no stack"


def _where(stack: Stack) -> str:
    last = stack.frames[-1]
    own = own_frame(stack.frames) or last
    inside = "" if last.function == "<module>" else f"in {last.function}, "
    return f"{inside}at {own.file.rpartition('/')[2][-100:]}, line {own.line}"
