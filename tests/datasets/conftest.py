import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from trainshed.datasets.importer import RECORDS, SKIPPED, Options, import_file
from trainshed.spec.errors import InvalidInput


@pytest.fixture(scope="module")
def add(tmp_path_factory):
    """Imports bytes, text, or a list of rows as JSON Lines. `before` is --instruction; other keywords are --map."""
    folder = tmp_path_factory.mktemp("import")
    source, destination, skipped_file = folder / "blob", folder / RECORDS, folder / SKIPPED

    def add(content, filename="data.jsonl", skip_invalid=False, sheet=None, before=None, **mapping):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        imported = import_file(source, folder, Options(filename, mapping, before, sheet, skip_invalid))
        canonical = destination.read_bytes()
        rows = [json.loads(line) for line in canonical.splitlines()]
        return SimpleNamespace(
            **asdict(imported),
            canonical=canonical,
            rows=rows,
            texts=[[turn["content"] for turn in row["messages"]] for row in rows],
            skips=[json.loads(line) for line in skipped_file.read_bytes().splitlines()] if skip_invalid else [],
        )

    return add


@pytest.fixture(scope="module")
def refusal(add):
    def refusal(*args, **kwargs):
        with pytest.raises(InvalidInput) as caught:
            add(*args, **kwargs)
        return caught.value

    return refusal
