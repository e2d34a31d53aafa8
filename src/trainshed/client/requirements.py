"""A requirements file -> its lines, so that a stored job does not depend on the file."""

import os
import re
from pathlib import Path

from trainshed.client.text_files import read_small_text
from trainshed.spec.errors import InvalidInput
from trainshed.spec.requirements import logical_lines

_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(?!\S+://)([^\s=].*)")


def read_requirements(path: Path, including: tuple[Path, ...] = ()) -> list[str]:
    """Files that it includes with `-r` are read too."""
    path = Path(os.path.normpath(path))
    if os.path.realpath(path) in map(os.path.realpath, including):
        raise InvalidInput(f"requirements: {path} includes itself. Remove that `-r` line.", field="requirements")
    lines = []
    for line in logical_lines(
        read_small_text(path, "requirements", "Name a file, or list packages, as in [numpy, tqdm]")
    ):
        included = _INCLUDE.fullmatch(line)
        lines += read_requirements(path.parent / included[1], (*including, path)) if included else [line]
    return lines
