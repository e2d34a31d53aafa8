"""The forms that are recognised, the records they give, and the rows that cannot be used."""

import json

import pytest


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def said(speaker, value):
    return {"from": speaker, "value": value}


SYSTEM, ASK, REPLY = turn("system", "Be brief."), turn("user", "Tea?"), turn("assistant", "Yes.")
ASK_AGAIN, DECLINE = turn("user", "Milk?"), turn("assistant", "No.")
EXAMPLE = {"messages": [ASK, REPLY]}
DIALOGUE = {"messages": [ASK, REPLY, ASK_AGAIN, DECLINE]}
PAIR = {"messages": [ASK], "chosen": REPLY, "rejected": DECLINE}
FUNCTION = {"name": "boil", "arguments": {"litres": 1.5, "lid": None}}
CALL = turn("assistant", "", tool_calls=[{"type": "function", "function": FUNCTION}])
TOOL_USE = {
    "messages": [ASK, CALL, turn("tool", "hot"), REPLY],
    "tools": [{"type": "function", "function": {"name": "boil"}}],
}
STAGES = {"preference": ("dpo", "rm"), "kto": ("kto",), "prompts": ("ppo",)}

FORMS = [
    ("alpaca", {"instruction": "Tea?", "input": "", "output": "Yes.", "system": None}, EXAMPLE),
    ("alpaca", {"instruction": "", "input": "Tea?", "output": "Yes."}, EXAMPLE),
    (
        "alpaca",
        {"instruction": "Answer.", "input": "Tea?", "output": "Yes."},
        {"messages": [turn("user", "Answer.\nTea?"), REPLY]},
    ),
    (
        "alpaca",
        {"instruction": "Milk?", "output": "No.", "system": "Be brief.", "history": [["Tea?", "Yes."]]},
        {"messages": [SYSTEM, *DIALOGUE["messages"]]},
    ),
    ("question_answer", {"Question": "Tea?", "Answer": "Yes."}, EXAMPLE),
    ("question_answer", {"question": "Tea?", "answer": "Yes.", "label": "drinks"}, EXAMPLE),
    ("prompt_completion", {"prompt": "Tea?", "completion": "Yes."}, EXAMPLE),
    ("prompt_completion", {"input": "Tea?", "output": "Yes."}, EXAMPLE),
    ("prompt_completion", {"prompt": [ASK], "completion": [REPLY]}, EXAMPLE),
    ("dialogue", [{"prompt": "Tea?", "completion": "Yes."}, {"prompt": "Milk?", "completion": "No."}], DIALOGUE),
    ("dialogue", [ASK, REPLY], EXAMPLE),
    ("messages", {"messages": [turn("Human", "Tea?"), turn("gpt", "Yes.")]}, EXAMPLE),
    ("messages", {"messages": [turn("user", [{"type": "text", "text": "Tea?"}]), REPLY]}, EXAMPLE),
    ("messages", {"messages": json.dumps([ASK, REPLY])}, EXAMPLE),
    ("messages", {"messages": [ASK], "response": "Yes."}, EXAMPLE),
    (
        "messages",
        {"messages": [ASK, REPLY | {"loss": False}, ASK_AGAIN, DECLINE | {"weight": 1}]},
        {"messages": [ASK, REPLY | {"weight": 0}, ASK_AGAIN, DECLINE]},
    ),
    ("messages", TOOL_USE | {"messages": [ASK, CALL | {"content": None}, turn("tool", "hot"), REPLY]}, TOOL_USE),
    ("sharegpt", {"conversations": [said("user", "Tea?"), said("assistant", "Yes.")], "tools": " "}, EXAMPLE),
    (
        "sharegpt",
        {
            "conversations": [
                said("human", "Tea?"),
                said("function_call", json.dumps(FUNCTION)),
                said("observation", "hot"),
                said("gpt", "Yes."),
            ],
            "tools": '[{"name": "boil"}]',
        },
        TOOL_USE,
    ),
    ("preference", {"prompt": "Tea?", "chosen": "Yes.", "rejected": "No."}, PAIR),
    ("preference", {"instruction": "Tea?", "output": "Maybe.", "chosen": "Yes.", "rejected": "No."}, PAIR),
    ("preference", {"prompt": [ASK], "chosen": [REPLY], "rejected": [DECLINE]}, PAIR),
    ("preference", {"prompt": "Tea?", "chosen": [ASK, REPLY], "rejected": [ASK, DECLINE], **EXAMPLE}, PAIR),
    ("preference", {"conversations": [ASK], "chosen": said("gpt", "Yes."), "rejected": said("gpt", "No.")}, PAIR),
    (
        "preference",
        {"chosen": "\n\nHuman: Tea?\n\nAssistant: Yes.", "rejected": "\n\nHuman: Tea?\n\nAssistant: No."},
        PAIR,
    ),
    ("kto", {"prompt": "Tea?", "completion": "Yes.", "label": 0}, EXAMPLE | {"label": False}),
    ("kto", {"instruction": "Tea?", "output": "Yes.", "kto_tag": "TRUE"}, EXAMPLE | {"label": True}),
    ("kto", EXAMPLE | {"label": False}, EXAMPLE | {"label": False}),
    ("prompts", {"id": 4, "prompt": "Tea?"}, {"messages": [ASK]}),
    ("prompts", {"messages": [SYSTEM, ASK]}, {"messages": [SYSTEM, ASK]}),
    ("prompts", {"turns": ["Tea?", "Milk?"]}, {"messages": [ASK]}),
]


@pytest.mark.parametrize(("form", "row", "record"), FORMS)
def test_each_form_gives_canonical_records_that_import_unchanged(add, form, row, record):
    result = add([row, row])
    assert result.rows == [record, record]
    assert (result.form, result.stages) == (form, STAGES.get(form, ("sft", "ppo")))
    again = add(result.canonical)
    assert (again.sha256, again.stages) == (result.sha256, result.stages)


ALPACA = {"instruction": "Tea?", "output": "Yes."}


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (ALPACA, {"instruction": "Tea?"}, "output is missing"),
        (ALPACA, {"instruction": " ", "output": "Yes."}, "instruction is empty"),
        (ALPACA, {"instruction": "Tea?", "output": ["Yes."]}, "output is a list, not text"),
        (ALPACA, ALPACA | {"history": [["Tea?"]]}, "history, turn 1: it is a list"),
        (ALPACA, ALPACA | {"images": ["cup.png"]}, "the record has images"),
        (ALPACA | {"label": 1}, ALPACA | {"label": 2}, "label is '2', not true or false"),
        (ALPACA | {"label": 1}, ALPACA, "label is empty"),
        (EXAMPLE, {"messages": []}, "messages is empty"),
        (EXAMPLE, {"messages": [ASK, ASK, REPLY]}, "two user turns in a row (turn 2)"),
        (EXAMPLE, {"messages": [ASK, REPLY, ASK]}, "last turn is not an assistant reply (turn 3)"),
        (EXAMPLE, {"messages": [REPLY]}, "starts with the assistant"),
        (EXAMPLE, {"messages": [ASK, SYSTEM, REPLY]}, "the system's turn cannot follow the user's (turn 2)"),
        (EXAMPLE, {"messages": [ASK, turn("assistant", None)]}, "the assistant's text is empty (turn 2)"),
        (EXAMPLE, {"messages": [ASK, turn("narrator", "Hm.")]}, "turn 2: role 'narrator'"),
        (EXAMPLE, {"messages": [turn("user", [{"type": "image_url"}]), REPLY]}, "not text ('image_url')"),
        (EXAMPLE, {"messages": [SYSTEM, ASK, REPLY], "system": "Ramble."}, "two different system prompts"),
        (EXAMPLE, EXAMPLE | {"tools": "kettle"}, "tools should be a list"),
        (EXAMPLE, EXAMPLE | {"tools": '[{"name": "a", "x": 1, "x": 2}]'}, "a key more than once"),
        (EXAMPLE, EXAMPLE | {"tools": '[{"name": "a", "x": NaN}]'}, "NaN"),
        (PAIR, PAIR | {"rejected": REPLY}, "chosen and rejected are the same"),
        (PAIR, PAIR | {"chosen": [ASK, REPLY], "rejected": [ASK_AGAIN, DECLINE]}, "differ before their last turn"),
    ],
)
def test_an_unusable_row_is_refused_with_its_cause(add, good, bad, cause):
    result = add([good, bad, good], skip_invalid=True)
    [problem] = result.problems
    assert result.records == 2
    assert problem.startswith("line 2: ")
    assert cause in problem


def test_the_first_row_alone_does_not_decide_the_form(add):
    result = add([{"instruction": "Tea?"}, ALPACA], skip_invalid=True)
    assert (result.form, result.problems) == ("alpaca", ("line 1: output is missing",))


def test_columns_that_first_occur_late_are_used_or_noted(add):
    result = add([ALPACA] * 1500 + [ALPACA | {"input": "Green.", "system": "Be brief.", "mood": "calm"}])
    assert result.texts[-1] == ["Be brief.", "Tea?\nGreen.", "Yes."]
    assert result.notes == ("Columns not used: 'mood'.",)


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("Ticket text,Queue", "--map prompt='Ticket text' --map response=Queue"),
        ("verdict,question", "--map prompt=question --map response=verdict"),
        ("prompt,label", "--map prompt=prompt --map response=label"),
    ],
)
def test_unknown_columns_are_listed_with_the_map_to_use(refusal, header, advice):
    error = refusal(f"{header}\n1,1\n", "t.csv")
    assert (error.code, error.field) == ("unknown_form", "mapping")
    assert all(repr(column) in error.message for column in header.split(","))
    assert error.message.endswith(advice)


def test_two_candidate_replies_are_not_guessed_between(refusal):
    assert refusal([{"query": "a", "answer": "b", "response": "c"}]).code == "unknown_form"
