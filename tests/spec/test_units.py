from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.spec.units import describe_duration, format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("512Mi", 512 * 2**20), ("2Gi", 2**31), ("2GB", 2 * 10**9), ("1.5 GiB", 3 * 2**29), ("16g", 16 * 10**9)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("value", [16, "16", "", "-1Gi", "0Gi", "2Gx", "1,5Gi", True, None, "9999999999Ti"])
def test_what_is_not_a_size(value):
    with pytest.raises(ValueError, match="512Mi"):
        parse_size(value)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("90s", 90), ("30m", 1800), ("6H", 21600), ("2d", 172800), ("1h 30m", 5400), (45, 45), ("0.5s", 0.5), (0, 0)],
)
def test_durations(value, seconds):
    assert parse_duration(value) == timedelta(seconds=seconds)


@pytest.mark.parametrize("value", ["soon", "", "-5s", "1h30", "5ms", "01:30", True, [], "99999d"])
def test_what_is_not_a_duration(value):
    with pytest.raises(ValueError, match=r"duration|too long"):
        parse_duration(value)


@given(st.integers(1, 2**60), st.integers(0, 10**11))
def test_stored_forms_read_back_exactly(size, milliseconds):
    duration = timedelta(milliseconds=milliseconds)
    assert parse_size(format_size(size)) == size
    assert parse_duration(format_duration(duration)) == duration


def test_durations_for_people():
    assert [describe_duration(s) for s in (0.24, 59.7, 3725, 90000)] == ["0.2s", "1m 0s", "1h 2m", "1d 1h"]
