"""What needs no model: requests, the text of a stream, and its way to the terminal."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from trainshed.cli.side_by_side import lay_out
from trainshed.engine.text_stream import TextStream
from trainshed.spec.chat import ChatRequest
from trainshed.spec.errors import InvalidInput
from trainshed.spec.inference import Answer
from trainshed.spec.parse import parse_input, parse_spec

HELLO = [{"role": "user", "content": "hello"}]


@given(st.text("ab 好🙂", max_size=20), st.lists(st.text("ab 好🙂", min_size=1, max_size=3), max_size=1))
def test_a_stream_of_single_bytes_is_the_whole_text_up_to_its_stop(text, stops):
    stream, pieces = TextStream(lambda ids: bytes(ids).decode(errors="replace"), stops), []
    for token in text.encode():
        pieces.append(stream.add(token))
        if stream.has_stopped:
            break
    assert "".join(pieces) + stream.end() == (text.split(stops[0])[0] if stops else text)
    assert stream.has_stopped == any(stop in text for stop in stops)


def test_a_tokenizer_that_drops_a_leading_space_keeps_its_words_apart():
    words = [" one", " two", " three"]
    stream = TextStream(lambda ids: "".join(words[each] for each in ids).lstrip(), [])
    assert [stream.add(token) for token in range(3)] == ["one", " two", " three"]


def test_what_clients_send_unasked_is_taken_and_neighbours_are_joined():
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
        {"role": "assistant", "content": "", "refusal": None, "tool_calls": [], "annotations": []},
        *HELLO,
        *HELLO,
    ]
    body = {"model": "after", "messages": messages, "n": 1, "frequency_penalty": 0.0, "user": "me", "stop": "x"}
    request = parse_input(ChatRequest, body | {"audio": None})
    assert request.stop == ["x"]
    assert [tuple(turn.values()) for turn in request.turns()] == [
        ("system", "Be brief."),
        ("user", "a\nb"),
        ("assistant", ""),
        ("user", "hello\n\nhello"),
    ]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"n": 2}, "n"),
        ({"tools": [{"type": "function"}]}, "tools"),
        ({"temprature": 1}, "temprature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": [""]}, "stop.0"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "system", "content": "a"}]}, "messages"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "a"}]}, "messages"),
        ({"messages": [*HELLO, {"role": "system", "content": "a"}, *HELLO]}, "messages"),
    ],
)
def test_a_request_that_cannot_be_honoured_is_refused(changes, field):
    with pytest.raises(InvalidInput) as refusal:
        parse_input(ChatRequest, {"model": "after", "messages": HELLO} | changes)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({}, "model"),
        ({"model": "a/b", "finetune_job": "job"}, "model"),
        ({"model": "a/b", "checkpoint": 3}, "checkpoint"),
        ({"model": "a/b", "replicas": 2}, "replicas"),
        ({"model": "a/b", "resources": {"gpu": 2}}, "resources.gpu"),
        ({"model": "a/b", "idle_timeout": "0s"}, "idle_timeout"),
    ],
)
def test_an_impossible_service_is_refused(settings, field):
    with pytest.raises(InvalidInput) as refusal:
        parse_spec({"kind": "inference", **settings})
    assert refusal.value.field == field


def test_a_models_text_stays_text_and_stays_in_its_column():
    wild = "\x1b]0;title\x07\x1b[2J[bold]kept[/bold]\r\x9b1A\u202e\t" + "宽" * 30
    answers = [Answer(model="before", text=wild), Answer(model="after", text="one\n\ntwo", finish_reason="length")]
    rows = lay_out(Console(file=io.StringIO(), width=60), answers, {"before": "base", "after": "tuned"})
    assert all(row.isprintable() and cell_len(row) < 60 for row in rows)
    assert {cell_len(row.partition(" |")[0]) for row in rows} == {28}
    left, right = ("".join(row.partition(" |")[side].strip() for row in rows[2:]) for side in (0, 2))
    assert "[bold]kept[/bold]" in left
    assert left.count("宽") == 30
    assert right == "onetwo[cut off]"
