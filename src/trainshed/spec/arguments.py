"""What a program is given, and how long that may be. A longer text would wait in the queue only to fail to start."""

import json
from collections.abc import Iterable, Mapping

from trainshed.spec.units import describe_size

#: Linux passes a program no text of 128 KiB. The rest is for quotes, and for the paths that are appended.
MAX_ARGUMENT_BYTES = 120 * 2**10


def as_options(values: Mapping[str, object]) -> list[str]:
    return [
        f"--{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
    ]


def argument_problem(texts: Iterable[str]) -> str | None:
    size_bytes = max((len(text.encode(errors="replace")) for text in texts), default=0)
    if size_bytes <= MAX_ARGUMENT_BYTES:
        return None
    limit = describe_size(MAX_ARGUMENT_BYTES)
    return f"has {size_bytes:,} bytes, and a program can be given at most {limit} in one piece. Put it in a file"
