from hypothesis import given
from hypothesis import strategies as st

from trainshed.agent.masking import Masker


def masked(secrets, *pieces):
    masker = Masker(secrets)
    return b"".join(masker.feed(piece) for piece in pieces) + masker.feed(b"", final=True)


@given(
    st.lists(st.text("ab\n", min_size=1, max_size=5), max_size=3),
    st.lists(st.text("abc\n", max_size=6).map(str.encode), max_size=8),
)
def test_the_cuts_make_no_difference_and_no_secret_is_left(secrets, pieces):
    result = masked(secrets, *pieces)
    assert result == masked(secrets, b"".join(pieces))
    assert not any(secret.encode() in result for secret in secrets if secret.strip())


def test_only_what_could_begin_a_secret_is_held_back():
    masker = Masker(["hunter2"])
    assert [masker.feed(piece) for piece in (b"50%\r", b"a hun", b"t hunter2")] == [b"50%\r", b"a ", b"hunt ***"]


def test_overlapping_secrets_leave_no_part_of_either():
    assert masked(["abcd", "cdef"], b"<abc", b"de", b"f>") == b"<***>"


def test_a_secret_of_several_lines_is_masked_behind_a_loggers_prefixes():
    assert masked(['{\n  "key": "0123456789"\n}'], b'I {\nI   "key": "0123456789"\nI }\n') == b"I {\nI   ***\nI }\n"


def test_an_empty_secret_masks_nothing():
    assert masked(["", "\n"], b"a\nb") == b"a\nb"
