import json
from pathlib import Path

import pytest

from tests.engine.jobs import Job
from trainshed.engine.model_shape import UNPADDED_TYPES

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_every_listed_model_type_has_the_loss_and_gradients_of_its_padded_self(engine_python, tmp_path):
    result = Job(engine_python, tmp_path).run([engine_python, Path(__file__).with_name("padding_free_check.py")])

    assert result.returncode == 0, result.stdout
    cases = json.loads(result.stdout.splitlines()[-1])
    assert cases.keys() > set(UNPADDED_TYPES)
    for name, case in cases.items():
        assert case["loss"] < 1e-5, name
        assert case["gradient"] < 1e-3, name
        assert case["generates_alike"], name
        # 150 + 30 + 3 distinct tokens, rounded up, where the padded batch has 750.
        assert case["tokens"] == 192, name
