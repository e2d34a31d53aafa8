import json

import pytest

from trainshed.engine.conversation import to_conversation
from trainshed.engine.errors import JobError
from trainshed.engine.records import Row


def convert(*messages, **record):
    return to_conversation(Row(3, {"messages": list(messages), **record}), ("<call>", "</call>"))


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def test_parallel_calls_keep_their_text_and_share_one_observation():
    calls = [
        {"type": "function", "function": {"name": "clock", "arguments": '{"zone": "Zürich"}'}},
        {"type": "function", "function": {"name": "echo", "arguments": "not JSON"}},
    ]
    conversation = convert(
        turn("system", "Be brief."),
        turn("user", "Time?"),
        turn("assistant", "Checking.", tool_calls=calls),
        turn("tool", "09:00"),
        turn("tool", "done"),
        turn("assistant", "Nine."),
        tools=[{"type": "function", "function": {"name": "clock"}}],
    )
    written = '[{"name": "clock", "arguments": {"zone": "Zürich"}}, {"name": "echo", "arguments": "not JSON"}]'
    assert conversation.system == "Be brief."
    assert conversation.turns == [
        turn("user", "Time?"),
        turn("function", f"Checking.<call>{written}</call>"),
        turn("observation", "09:00\ndone"),
        turn("assistant", "Nine."),
    ]
    assert json.loads(conversation.tools)[0]["function"]["parameters"] == {"type": "object", "properties": {}}


def test_turns_that_do_not_alternate_are_refused_by_row_and_turn():
    with pytest.raises(JobError, match=r"Row 3 .* turn 2 is by 'user' where an assistant turn"):
        convert(turn("user", "a"), turn("user", "b"), turn("assistant", "c"))
