"""Which of the things in a log ended the replica. A fault that the job outlived is not among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainshed.backends.protocol import LastWord, Observation
from trainshed.diagnosis.launchers import RankExit, before_report, read_exits
from trainshed.diagnosis.lines import split_lines
from trainshed.diagnosis.rules import find_rule
from trainshed.diagnosis.tracebacks import Fault, find_tracebacks, without_prefix

#: A replica that crashes closes its connections before it exits, so a peer can fail sooner than the cause does.
_LOST_PEER = re.compile(
    r"Connection (reset|closed) by (remote )?peer|remote process exited|lost the connection to replica"
    r"|Collective ops is aborted|RendezvousConnectionError|DistNetworkError: (Failed to recv|Broken pipe)",
    re.IGNORECASE,
)
#: These only say that another process failed, or that this one was told to stop.
_SECOND_HAND = re.compile(
    r"[\w.]{0,200}(ChildFailedError|ProcessRaisedException|ProcessExitedException|SignalException|CalledProcessError)"
    r"|[\w.]{1,200}: (Caught \w{1,200} in |DataLoader worker \(pid.{0,200} exited unexpectedly)"
)
#: Threads of C++ print these as they abort the process, and mpirun the last as it gives up.
_FATAL = re.compile(
    r"^ {2}what\(\): |Watchdog caught collective operation timeout"
    r"|^(mpirun|mpiexec|prterun) was unable to (find|launch) the specified"
)
#: What libraries and shells print as a process goes down. It does not show that the job went on.
_NOISE = re.compile(
    r"\s|$|[-=*]{10}|\[?[WIE]\d{3,4} |\[W |wandb:|frame #\d|Exception (raised from|ignored)|terminate called "
    r"|.{0,400}Warning: |WARNING|\[?warning|Set the environment variable HYDRA"
    r"|CUDA kernel errors|For debugging consider|Compile with `TORCH_USE|Search for `cudaError"
    r"|Make sure to have access|40\d Client Error|Cannot access gated|Access to model|If this is a private repo"
    r"|.{0,200}\d (Aborted|Killed|Segmentation fault|Bus error)\b|.{0,200}\d%\|"
)
#: How much output of other ranks, or of a script that cleans up, may follow an exception that nothing caught.
_MAX_LINES_AFTER = 200
#: And how much time, unless a launcher was waiting for the others.
_MAX_SECONDS_AFTER = 60
#: Python's for an exception; and what `sys.exit(-1)` gives.
_EXCEPTION_CODES = (1, 255)


@dataclass(frozen=True)
class Failure:
    """At most one of `refusal`, `fault` and `rank_exit` is set."""

    lines: list[str]
    refusal: LastWord | None = None
    fault: Fault | None = None
    rank_exit: RankExit | None = None
    #: It only lost its connection to another replica.
    is_echo: bool = False
    #: The job said nothing of its own after the fault.
    is_last_word: bool = False
    #: mpirun's word on the first rank to end, if it ran the ranks.
    mpi_exit: RankExit | None = None

    @property
    def rank(self) -> int | None:
        """As its launcher numbered it."""
        told = (each.rank for each in (self.fault, self.rank_exit, self.mpi_exit) if each is not None)
        return next((rank for rank in told if rank is not None), None)


def read_failure(replica: Observation, log: str) -> Failure:
    lines = split_lines(log)
    if refusals := [word for word in replica.last_words if word.cause is not None]:
        return Failure(lines, refusal=refusals[0])
    exits, printed = read_exits(lines), find_tracebacks(lines)
    failure = _choose(replica, lines, exits, printed)
    if (told := failure.rank_exit) and (fault := _last_line(before_report(lines), printed, told.code)):
        failure = Failure(lines, fault=replace(fault, rank=told.rank), is_last_word=True)
    return replace(failure, mpi_exit=exits[0]) if exits and exits[0].is_of_mpi else failure


def _choose(replica: Observation, lines: list[str], exits: Sequence[RankExit], printed: Sequence[Fault]) -> Failure:
    said_after = _said_after(lines, printed, replica.last_words)
    is_last_word = bool(exits) or not printed or not said_after[printed[-1].places[-1]]
    codes = {each.code for each in exits} or {replica.exit_code or 0}
    faults = [
        *_recorded(replica, printed, codes, is_launched=bool(exits), is_last_word=is_last_word),
        *_fatal(lines, said_after),
        *_printed(printed, said_after, codes, is_launched=bool(exits)),
    ]
    echoes = [fault for fault in faults if _LOST_PEER.search(fault.text)]
    causes = [fault for fault in faults if fault not in echoes and not _SECOND_HAND.match(fault.head)]
    silent = [each for each in exits if each.rank is None or each.rank not in {fault.rank for fault in faults}]
    # A rank that is killed has no time to speak, and the others then fail in all sorts of ways.
    if exits and exits[0] in silent and exits[0].code > 128 and (exits[0].rank is not None or not causes):
        unranked = [fault for fault in causes if fault.rank is None and not fault.frames]
        return Failure(lines, fault=unranked[0]) if unranked else Failure(lines, rank_exit=exits[0])
    if causes:
        return Failure(lines, fault=causes[0], is_last_word=is_last_word)
    if silent and (silent[0].rank is not None or not echoes) and (not echoes or echoes[0].rank is not None):
        return Failure(lines, rank_exit=silent[0])
    if echoes:
        return Failure(lines, fault=echoes[0], is_echo=True)
    if fault := _last_line(lines, printed, replica.exit_code or 0):
        return Failure(lines, fault=fault, is_echo=bool(_LOST_PEER.search(fault.head)), is_last_word=True)
    if faults:
        return Failure(lines, fault=faults[0])
    return Failure(lines, is_echo=any(map(_LOST_PEER.search, lines[-_MAX_LINES_AFTER:])))


def _said_after(lines: Sequence[str], printed: Sequence[Fault], words: Sequence[LastWord]) -> list[int]:
    """For each line, how many follow it that are neither noise nor part of a traceback."""
    places = {place for fault in printed for place in fault.places}
    messages = {line for word in words for line in split_lines(word.text)}
    counts, count = [], 0
    for place in reversed(range(len(lines))):
        counts.append(count)
        text = without_prefix(lines[place])[1]
        count += place not in places and text not in messages and not _NOISE.match(text)
    return counts[::-1]


def _recorded(
    replica: Observation, printed: Sequence[Fault], codes: set[int], *, is_launched: bool, is_last_word: bool
) -> list[Fault]:
    """Each rank's last, in the order of time. These are whole even if the log is jumbled, or went to a file."""
    if codes.isdisjoint(_EXCEPTION_CODES):
        return []
    by_rank: dict[int | None, Fault] = {}
    ranks = {fault.rank for fault in printed}
    for word in replica.last_words:
        if not is_launched and word.time < (replica.ended_at or 0) - _MAX_SECONDS_AFTER:
            continue
        for fault in find_tracebacks(split_lines(word.text)):
            # As in `python -c "import apex" || echo "Going on without it"`.
            is_probe = not is_last_word and all(frame.file == "<string>" for frame in fault.frames[:1])
            if not is_probe and not _SECOND_HAND.match(fault.head):
                by_rank.pop(word.rank, None)
                by_rank[word.rank] = replace(fault, rank=word.rank if is_launched or word.rank in ranks else None)
    return list(by_rank.values())


def _fatal(lines: Sequence[str], said_after: Sequence[int]) -> list[Fault]:
    found = [
        (line, *without_prefix(line))
        for line, count in zip(lines, said_after, strict=True)
        if count <= _MAX_LINES_AFTER and _FATAL.search(line)
    ]
    return [Fault(text.strip().removeprefix("what():").strip(), rank, lines=[line]) for line, rank, text in found]


def _printed(printed: Sequence[Fault], said_after: Sequence[int], codes: set[int], *, is_launched: bool) -> list[Fault]:
    near = [fault for fault in printed if said_after[fault.places[-1]] <= _MAX_LINES_AFTER]
    uncaught = [fault for fault in near if fault.rank is not None]
    if codes.isdisjoint(_EXCEPTION_CODES):
        return uncaught
    plain = [fault for fault in reversed(near) if fault.rank is None]
    if is_launched:
        return uncaught + [fault for fault in plain if fault.is_top_level]
    return uncaught + [fault for fault in plain if not said_after[fault.places[-1]]]


def _last_line(lines: Sequence[str], printed: Sequence[Fault], exit_code: int) -> Fault | None:
    """A program that is not Python says why it fails as it exits. One that is killed says nothing."""
    if 128 < exit_code < 160:
        return None
    places = {place for fault in printed for place in fault.places}
    last = [(place, line) for place, line in enumerate(lines) if not _NOISE.match(line)][-2:]
    # bash follows a syntax error with the line at fault.
    for place, line in last if last and last[-1][1].endswith("'") and exit_code == 2 else last[-1:]:
        if place not in places and find_rule(line):
            return Fault(line, lines=[line])
    return None
