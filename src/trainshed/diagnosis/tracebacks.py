"""Finds the Python tracebacks in a log, also where several ranks write at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainshed.spec.stacks import Frame

#: PyTorch puts the first before each line of an exception that nothing caught. The rest are launchers' tags.
_PREFIX = re.compile(r"(\[default\d{1,4}\]:|\[\d{1,7},\d{1,7}\]<std...>:)?(\[rank(?P<rank>\d{1,7})\]: ?)?")
_FRAME = re.compile(r' {2}File "(?P<file>[^"]{1,900})", line (?P<line>\d{1,9})(,? in (?P<function>\S{1,200}))?')
#: Python draws the members of an exception group behind a bar.
_GROUP_BAR = re.compile(r"\A {2,20}\|( |$)")
_HEADER = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"[^\W\d][\w.<>]{0,200}(: |:?$)")
_NAMED_AS_ONE = re.compile(r"[\w.<>]{0,200}(Error|Exception|Interrupt|Exit)")
_LINKS = ("During handling of the above exception", "The above exception was the direct cause")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python\d|^<frozen ")
_MAX_STRAY_LINES = 20
_MAX_MESSAGE_LINES = 8


@dataclass
class Fault:
    """A traceback, or one line that tells of a failure."""

    #: The exception and the first line of its message.
    head: str = ""
    rank: int | None = None
    frames: list[Frame] = field(default_factory=list)
    #: Its lines as they were printed, and where in the log.
    lines: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    #: What follows the head. It may be more of the message, or other output.
    rest: list[str] = field(default_factory=list)
    #: The heads of the exceptions that led to it.
    earlier: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join([self.head, *self.rest, *self.earlier])

    @property
    def is_top_level(self) -> bool:
        """A traceback starts at the frame that caught it, so any other was caught."""
        return bool(self.frames) and self.frames[0].function in ("<module>", "_run_module_as_main")


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost that is not a library's."""
    return next((frame for frame in reversed(frames) if not _LIBRARY.search(frame.file)), None)


def read_frame(line: str) -> Frame | None:
    found = _FRAME.search(line)
    return found and Frame(file=found["file"], line=int(found["line"]), function=found["function"] or "<module>")


def without_prefix(line: str) -> tuple[int | None, str]:
    found = _PREFIX.match(line)
    return (int(found["rank"]) if found["rank"] else None, line[found.end() :]) if found else (None, line)


def find_tracebacks(lines: Sequence[str]) -> list[Fault]:
    """In the order of their ends. A chain of exceptions is one."""
    readers: dict[int | None, _Reader] = {}
    for place, line in enumerate(lines):
        rank, text = without_prefix(line)
        (readers.get(rank) or readers.setdefault(rank, _Reader(rank))).take(place, line, _GROUP_BAR.sub("", text))
    return sorted((fault for reader in readers.values() for fault in reader.found), key=lambda fault: fault.places[-1])


class _Reader:
    """Of one rank's lines."""

    def __init__(self, rank: int | None) -> None:
        self.found: list[Fault] = []
        self._rank = rank
        self._open: Fault | None = None
        self._linked: Fault | None = None
        self._in_worker: list[Frame] = []
        self._strays = 0
        self._takes_rest = False

    def take(self, place: int, line: str, text: str) -> None:
        frame = read_frame(text)
        if text.startswith(_LINKS) and self.found and self._open is None:
            self._linked = self.found.pop()
            self._linked.places.append(place)
            self._takes_rest = False
        elif self._open is None and (_HEADER in text or frame):  # a script's own syntax error has no header
            self._begin()
        if (fault := self._open) is None:
            if self._takes_rest and text and len(self.found[-1].rest) < _MAX_MESSAGE_LINES:
                self.found[-1].rest.append(text)
        elif frame or _HEADER in text or not text or text[0] == " ":
            fault.frames += [frame] if frame else []
            self._add(fault, place, line)
        elif _NAMED_AS_ONE.match(text) or (not self._strays and _EXCEPTION.match(text)):
            self._add(fault, place, line)
            fault.head = text
            fault.frames += self._in_worker
            self.found.append(fault)
            self._open, self._takes_rest = None, True
        elif (strays := self._strays + 1) > _MAX_STRAY_LINES:
            self._open = None
        else:
            self._strays = strays

    def _begin(self) -> None:
        self._open, self._takes_rest = Fault(rank=self._rank), False
        self._in_worker = []
        if (linked := self._linked) is not None:
            if linked.rest[:1] == ['"""']:  # a process pool quotes its worker's traceback, then raises the same again
                self._in_worker = linked.frames
            self._open.earlier = [linked.head, *linked.earlier][:_MAX_MESSAGE_LINES]
            self._open.places, self._linked = linked.places, None

    def _add(self, fault: Fault, place: int, line: str) -> None:
        self._strays = 0
        fault.places.append(place)
        if line.strip(" ~^") and without_prefix(line)[1].strip(" ~^"):
            fault.lines.append(line)
