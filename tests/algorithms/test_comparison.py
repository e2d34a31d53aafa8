import pytest

from trainshed.services.comparison import _warnings
from trainshed.spec.comparison import ComparedJob


@pytest.mark.parametrize(
    ("path", "values", "warns"),
    [
        ("dataset", ("rows@1", "rows@2"), True),
        ("overrides.mask_history", (True, None), True),
        ("evaluate.dataset", ("test@1", None), True),
        ("evaluate.dataset", ("test@1", "test@2"), False),
        ("parameters.learning_rate", (0.1, 0.2), False),
    ],
)
def test_a_warning_names_what_makes_losses_incomparable(path, values, warns):
    warnings = _warnings([ComparedJob.model_construct(settings={path: value}) for value in values])
    assert [path in warning for warning in warnings] == [True] * warns
