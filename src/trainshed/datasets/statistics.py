"""What `dataset info` tells about the records. It is gathered as they pass, in bounded memory."""

import hashlib
import heapq
import os
from array import array
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import IO, Any

_SAMPLES = 3
_SAMPLE_CHARS = 300
_SAMPLE_ITEMS = 8
_MAX_CLASSES = 1000
_MAX_CLASS_CHARS = 100
_MIN_RECORDS_PER_CLASS = 3  # on average
_BUCKETS = 256
_BLOCK_BYTES = 2**14


class Survey:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._records = 0
        self._prompt_chars: Counter[int] = Counter()
        self._reply_chars: Counter[int] = Counter()
        self._labels: Counter[str] = Counter()
        self._replies: Counter[str] | None = Counter()  # None once they are clearly not classes
        self._has_dialogue = False
        self._distinct = _Distinct(scratch)
        self._samples: dict[bytes, object] = {}
        self._sample_below = b"\xff" * 9

    def add(self, record: Mapping[str, Any], line: bytes) -> None:
        """`line` is the record as it is stored."""
        self._records += 1
        turns = record["messages"]
        if "chosen" in record:
            prompt, replies = turns, [record["chosen"], record["rejected"]]
        else:
            prompt, replies = (turns[:-1], turns[-1:]) if turns[-1]["role"] == "assistant" else (turns, [])
        self._prompt_chars[sum(len(turn["content"]) for turn in prompt)] += 1
        for reply in replies:
            self._reply_chars[len(reply["content"])] += 1
        self._has_dialogue |= "tools" in record or len(prompt) > 1 + (prompt[0]["role"] == "system")
        if "label" in record:
            self._labels["true" if record["label"] else "false"] += 1
        self._count_class(replies[0]["content"] if len(replies) == 1 and "label" not in record else None)
        fingerprint = hashlib.blake2b(line, digest_size=8).digest()
        self._distinct.add(fingerprint)
        # The smallest hashes are a fair sample, also of a file that is sorted.
        if fingerprint < self._sample_below:
            self._samples[fingerprint] = shortened(record)
            self._samples = {key: self._samples[key] for key in heapq.nsmallest(_SAMPLES, self._samples)}
            if len(self._samples) == _SAMPLES:
                self._sample_below = max(self._samples)

    def task(self, *, written_as_chat: bool) -> str:
        if self._classes():
            return "classification"
        return "chat" if self._has_dialogue or written_as_chat else "text_generation"

    def statistics(self) -> dict[str, Any]:
        """As `spec.dataset.Statistics` describes them."""
        labels = Counter({"true": 0, "false": 0, **self._labels}) if self._labels else self._classes()
        return {
            "prompt_chars": _spread(self._prompt_chars),
            "reply_chars": _spread(self._reply_chars),
            "duplicates": self._records - self._distinct.count(),
            "labels": [{"label": label, "records": records} for label, records in labels.most_common()],
            "samples": list(self._samples.values()),
        }

    def _count_class(self, reply: str | None) -> None:
        if self._replies is None or reply is None or len(reply) > _MAX_CLASS_CHARS or len(self._replies) > _MAX_CLASSES:
            self._replies = None
        else:
            self._replies[reply] += 1

    def _classes(self) -> Counter[str]:
        """The replies with their counts, if they are short and few enough to be the classes of a classifier."""
        most = min(_MAX_CLASSES, self._records // _MIN_RECORDS_PER_CLASS)
        replies = self._replies or Counter()
        return replies if 2 <= len(replies) <= most and not self._has_dialogue else Counter()


class _Distinct:
    """Counts different 8-byte hashes. They are sorted into buckets on disk, and one bucket is in memory at a time."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._pending = [bytearray() for _ in range(_BUCKETS)]
        self._blocks: list[list[int]] = [[] for _ in range(_BUCKETS)]

    def add(self, fingerprint: bytes) -> None:
        pending = self._pending[fingerprint[0]]
        pending += fingerprint
        if len(pending) == _BLOCK_BYTES:
            self._blocks[fingerprint[0]].append(self._scratch.tell())
            self._scratch.write(pending)
            pending.clear()

    def count(self) -> int:
        self._scratch.flush()
        total = 0
        for pending, offsets in zip(self._pending, self._blocks, strict=True):
            seen = set(array("Q", pending))
            for offset in offsets:
                seen.update(array("Q", os.pread(self._scratch.fileno(), _BLOCK_BYTES, offset)))
            total += len(seen)
        return total


def _spread(counts: Counter[int]) -> dict[str, int] | None:
    if not counts:
        return None
    lengths = sorted(counts)
    running = list(zip(lengths, accumulate(counts[length] for length in lengths), strict=True))
    total = counts.total()
    median, p95 = (next(length for length, seen in running if 100 * seen >= share * total) for share in (50, 95))
    return {"min": lengths[0], "median": median, "p95": p95, "max": lengths[-1]}


def shortened(record: Mapping[str, Any]) -> dict[str, object]:
    def turn(message: Mapping[str, Any]) -> dict[str, str]:
        calls = ", ".join(str(call["function"]["name"]) + "(...)" for call in message.get("tool_calls", ()))
        text = message["content"] or calls
        return {"role": message["role"], "content": text[:_SAMPLE_CHARS] + "..." * (len(text) > _SAMPLE_CHARS)}

    sample: dict[str, object] = {"messages": [turn(message) for message in record["messages"][-_SAMPLE_ITEMS:]]}
    sample |= {side: turn(record[side]) for side in ("chosen", "rejected") if side in record}
    return sample | ({"label": record["label"]} if "label" in record else {})
