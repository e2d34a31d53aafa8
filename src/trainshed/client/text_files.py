"""Small text files whose content goes into a spec."""

import codecs
from pathlib import Path

from trainshed.client.reach import require_reachable
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import MAX_SPEC_BYTES


def read_small_text(path: Path, field: str, if_missing: str) -> str:
    require_reachable(path, field)
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SPEC_BYTES + 1)
        if len(content) <= MAX_SPEC_BYTES:
            # PowerShell's `>` writes UTF-16.
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return content.decode("utf-16" if is_wide else "utf-8-sig")
        problem = "it is larger than 1 MiB"
    except OSError as error:
        problem = f"{error.strerror}. {if_missing}"
    except UnicodeError:
        problem = "it is not UTF-8 text"
    raise InvalidInput(f"{field}: cannot read {path}: {problem}.", field=field)
