import json
from pathlib import Path

import pytest

from tests.engine.jobs import Job
from trainshed.engine.kept_results import KeptResults
from trainshed.engine.model_shape import UNPADDED_TYPES


@pytest.mark.engine
@pytest.mark.slow
def test_every_listed_model_type_answers_and_reads_in_a_batch_as_it_does_alone(engine_python, tmp_path):
    result = Job(engine_python, tmp_path).run([engine_python, Path(__file__).with_name("decoding_check.py")])

    assert result.returncode == 0, result.stdout
    cases = json.loads(result.stdout.splitlines()[-1])
    assert cases.keys() > set(UNPADDED_TYPES)
    for name, case in cases.items():
        assert case["alike"] == [True] * 8, name
        assert case["reading"] < 1e-4, name
    assert len(cases) < sum(case["stopped"] for case in cases.values()) < 7 * len(cases)


def test_results_outlive_a_line_that_a_kill_cut_short(tmp_path):
    path = tmp_path / "kept.jsonl"
    KeptResults(path).add({"a": ["你好", "finished"]})
    KeptResults(path).add({"b": ["lost", "finished"]})
    path.write_bytes(path.read_bytes()[:-5])
    KeptResults(path).add({"c": [3, -1.5]})
    assert KeptResults(path).found == {"a": ["你好", "finished"], "c": [3, -1.5]}
