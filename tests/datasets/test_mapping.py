import pytest

TICKETS = "Tickets for May\nSubject;Body.Text;Queue;Wrong queue;Good\nLost card;Where is {Queue}?;cards;loans;1\n"


def test_columns_are_found_however_they_are_spelled(add):
    result = add(TICKETS, "t.csv", prompt="subject", response=" QUEUE", system="wrong_queue")
    assert (result.form, result.texts) == ("mapped", [["loans", "Lost card", "cards"]])
    assert "Columns not used: 'Body.Text', 'Good'." in result.notes


def test_a_template_is_plain_substitution(add):
    result = add(TICKETS, "t.csv", prompt="{Subject}: {Body.Text}", response='{"queue": "{Queue}", "tags": {}}')
    assert result.texts == [["Lost card: Where is {Queue}?", '{"queue": "cards", "tags": {}}']]


def test_a_template_over_blank_cells_is_no_example(add):
    result = add("a,b,c\n1,,2\n,,3\n", "t.csv", skip_invalid=True, prompt="Sort: {a}{b}", response="c")
    assert result.texts == [["Sort: 1", "2"]]
    assert result.problems == ("line 3: every column of the prompt template is empty",)


def test_an_instruction_goes_before_the_first_prompt_and_does_not_hide_an_empty_one(add):
    result = add("a,b\n1,2\n,3\n", "t.csv", skip_invalid=True, before="Sort {a}.", prompt="a", response="b")
    assert (result.texts, result.problems) == ([["Sort {a}.\n1", "2"]], ("line 3: a is empty",))
    row = {"system": "s", "history": [["a", "b"]], "prompt": "c", "completion": "d"}
    assert add([row], before="Sort.").texts == [["s", "Sort.\na", "b", "c", "d"]]


def test_a_system_prompt_may_be_fixed_text(add):
    result = add(TICKETS, "t.csv", system="Name the queue.", prompt="Subject", response="Queue")
    assert result.texts == [["Name the queue.", "Lost card", "cards"]]


@pytest.mark.parametrize(
    ("mapping", "stages", "extra"),
    [
        ({}, ("ppo",), {}),
        ({"response": "Queue", "label": "Good"}, ("kto",), {"label": True}),
        (
            {"chosen": "Queue", "rejected": "Wrong queue"},
            ("dpo", "rm"),
            {
                "chosen": {"role": "assistant", "content": "cards"},
                "rejected": {"role": "assistant", "content": "loans"},
            },
        ),
    ],
)
def test_the_parts_decide_the_stages(add, mapping, stages, extra):
    result = add(TICKETS, "t.csv", prompt="Subject", **mapping)
    assert result.stages == stages
    assert {key: value for key, value in result.rows[0].items() if key != "messages"} == extra


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({"promt": "Subject"}, "Did you mean 'prompt'?"),
        ({"response": "Queue"}, "Map prompt and response"),
        ({"prompt": "Subject", "chosen": "Queue"}, "prompt, chosen and rejected"),
        ({"prompt": "Subjet"}, "no column 'Subjet'. Did you mean 'Subject'?"),
        ({"prompt": "{Subject} {Bdy}"}, "no column 'Bdy'"),
        ({"prompt": "Subject", "system": "Persona"}, "no column 'Persona'"),
        ({"prompt": ""}, "no column ''"),
    ],
)
def test_a_wrong_mapping_is_refused(refusal, mapping, words):
    error = refusal(TICKETS, "t.csv", **mapping)
    assert (error.code, error.field) == ("invalid_mapping", "mapping")
    assert words in error.message
