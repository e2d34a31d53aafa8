"""A requirements file -> its lines, so that a stored job does not depend on the file."""

import codecs
import os
import re
from pathlib import Path

from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import MAX_SPEC_BYTES
from trainshed.spec.requirements import logical_lines

_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(?!\S+://)([^\s=].*)")


def read_requirements(path: Path, including: tuple[Path, ...] = ()) -> list[str]:
    """Files that it includes with `-r` are read too."""
    path = Path(os.path.normpath(path))
    if os.path.realpath(path) in map(os.path.realpath, including):
        raise InvalidInput(f"requirements: {path} includes itself. Remove that `-r` line.", field="requirements")
    lines = []
    for line in logical_lines(_read(path)):
        included = _INCLUDE.fullmatch(line)
        lines += read_requirements(path.parent / included[1], (*including, path)) if included else [line]
    return lines


def _read(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SPEC_BYTES + 1)
        if len(content) <= MAX_SPEC_BYTES:
            # PowerShell's `pip freeze >` writes UTF-16.
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return content.decode("utf-16" if is_wide else "utf-8-sig")
        problem = "it is larger than 1 MiB"
    except OSError as error:
        problem = f"{error.strerror}. Name a file, or list packages, as in [numpy, tqdm]"
    except UnicodeError:
        problem = "it is not UTF-8 text"
    raise InvalidInput(f"requirements: cannot read {path}: {problem}.", field="requirements")
