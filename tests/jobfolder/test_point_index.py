"""A large file of points is parsed once, and reads the same with and without its index."""

import json
import math
from dataclasses import replace

import pytest

from trainshed.agent.metrics.points import POINTS_HEADER
from trainshed.agent.records import METRICS_HEADER
from trainshed.jobfolder.all_metrics import points_files, read_metrics
from trainshed.jobfolder.layout import JobFolder, remove_tree

FORMS = {
    "reported": (0, METRICS_HEADER, lambda step, loss: f"{step}.5 {json.dumps({'step': step, 'loss': loss})}\n"),
    "found": (1, POINTS_HEADER, lambda step, loss: json.dumps(["printed", step, step, {"loss": loss}, ""]) + "\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_only_new_lines_are_parsed_and_a_stale_or_broken_index_is_passed_over(tmp_path, form):
    which, header, line = FORMS[form]
    folder = JobFolder(tmp_path, "job")
    file = points_files(folder, 1, "worker-0")[which]
    file.path.parent.mkdir(parents=True)

    def lines(losses):
        return "".join(line(step, loss) for step, loss in losses).encode()

    def loss():
        (series,) = read_metrics(folder, {1: ["worker-0"]}, 20).series
        return series

    def parsed_lines():
        seen = []
        replace(file, add_line=lambda recorded, text: seen.append(text), add_block=None).read()
        return len(seen)

    first = header + lines((step, 1 / step) for step in range(1, 10_001))
    file.path.write_bytes(first + b"[1")
    file.catch_up()
    assert (parsed_lines(), loss().count, loss().best.step) == (0, 10_000, 10_000)

    file.path.write_bytes(first + lines([(10_000, 7), (10_001, math.inf), (5, 0.5)]))
    indexed = loss()
    assert (parsed_lines(), indexed.diverged_at) == (3, 10_001)
    assert (indexed.count, indexed.best.step) == {"reported": (10_003, 10_000), "found": (10_001, 9_999)}[form]
    remove_tree(file.index.parent)
    assert loss() == indexed
    file.index.write_bytes(file.index.read_bytes()[:-100])
    assert loss() == indexed

    file.path.write_bytes(header + lines((step, 1 / 3) for step in range(20_000)))
    assert (loss().count, set(loss().values)) == (20_000, {1 / 3})
