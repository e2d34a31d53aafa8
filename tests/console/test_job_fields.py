"""Between a job file and a form's fields."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.console.job_fields import fields, rows, training, tuning
from trainshed.console.job_fields.capacity import describe_capacity
from trainshed.console.job_fields.job_text import job_as_text, job_of_file, value_as_text, value_of_text
from trainshed.console.job_fields.settings import differences, from_stored, not_among, resubmitted_with
from trainshed.spec.algorithms import fill_template
from trainshed.spec.catalog import Amount, Flavor, Queue
from trainshed.spec.changes import apply_changes
from trainshed.spec.errors import InvalidInput
from trainshed.spec.node import NodeStatus
from trainshed.spec.parse import dump_spec, parse_spec

TEXTS = st.text(max_size=12) | st.sampled_from(
    ["007", "3.10", "no", "true", "null", "1e3", "a: b", "x #y", "[", "a\n b\n"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
NAMED = st.dictionaries(st.sampled_from(["lr", "opt.beta", "x"]), VALUES, min_size=1)
FIELDS = [
    *(
        each
        for module in (fields, rows, training, tuning)
        for each in vars(module).values()
        if type(each) is fields.Field
    ),
    *(training.role("worker"), tuning.mode("evaluate."), tuning.dataset_version("dataset"), rows.texts("env")),
]


@given(st.dictionaries(TEXTS.filter(str.isprintable), VALUES, max_size=3), TEXTS)
def test_a_job_file_is_shown_as_it_was_loaded(unknown, command):
    job = {"kind": "training", "command": command, "env": {"A": command}, "later": unknown}
    assert job_of_file(job_as_text(job).encode(), "job.yaml", "training") == job


@given(NAMED)
def test_values_keep_their_type_when_their_neighbour_is_edited(named):
    for field in (rows.HYPERPARAMETERS, tuning.OVERRIDES):
        assert repr(field.write({}, field.read({field.name: named}))) == repr({field.name: named})


@given(st.dictionaries(st.sampled_from([each.name.partition(".")[0] for each in FIELDS]), VALUES))
def test_any_field_can_show_a_wrong_job_and_writes_no_foreign_setting(job):
    for field in FIELDS:
        assert field.write(job | {"later": [1]}, field.read(job))["later"] == [1]


@pytest.mark.parametrize(("typed", "value"), [("3e-4", 0.0003), ("007", "007"), ("a: b", "a: b"), ("[1, x]", [1, "x"])])
def test_a_typed_value(typed, value):
    assert value_of_text(typed) == value_of_text(value_as_text(value)) == value


@pytest.mark.parametrize(
    ("command", "typed", "argv"),
    [
        (["python", "t.py"], "--name\n two words \n\n", ("python", "t.py", "--name", "two words")),
        (["python", "t.py"], "--a 1 \\\n  --b 2", ("python", "t.py", "--a", "1", "--b", "2")),
        ("/bin/bash -c", "cd src\npython t.py", ("/bin/bash", "-c", "cd src\npython t.py")),
        (["/bin/bash"], "-c\npython t.py \\\n --a", ("/bin/bash", "-c", "python t.py \\\n --a")),
    ],
)
def test_arguments_are_one_per_line_and_a_script_stays_one(command, typed, argv):
    job = training.ARGUMENTS.write({"kind": "training", "command": command}, typed)
    assert parse_spec(job).read_command().argv() == argv


def test_a_script_stays_one_if_its_shell_is_typed_after_it():
    job = training.COMMAND.write(training.ARGUMENTS.write({}, "cd src\npython t.py"), "bash -c")
    assert job["args"] == "cd src\npython t.py"


def test_roles_take_over_from_replicas_and_keep_their_own_settings():
    worker = training.role("worker")
    job = worker.write({"framework": "pytorch", "replicas": 2}, "3")
    assert job == {"framework": "pytorch", "roles": {"master": {"replicas": 1}, "worker": {"replicas": 3}}}
    assert training.FRAMEWORK.write(job, "tensorflow") == {"framework": "tensorflow", "replicas": 4}
    own = {"roles": {"worker": {"replicas": 2, "flavor": "big"}}}
    assert worker.write(worker.write(own, ""), "2") == own


def test_short_forms_are_opened_only_as_far_as_needed():
    job = {"notify": "team", "evaluate": True}
    assert fields.several("notify.events").write(job, ["JobFailed"])["notify"] == {
        "topic": "team",
        "events": ["JobFailed"],
    }
    size = fields.number("evaluate.max_samples")
    assert size.write(job, "5")["evaluate"] == {"max_samples": 5}
    assert size.write(size.write(job, "5"), "") == job
    inputs = rows.INPUTS.read({"inputs": {"a": "s3://b/c", "d": {"dataset": "e@1", "later": 1}}})
    assert rows.INPUTS.write({}, inputs) == {"inputs": {"a": {"path": "s3://b/c"}, "d": {"dataset": "e@1", "later": 1}}}


@pytest.mark.parametrize(
    ("typed", "problem"), [([{"value": "1"}], "row 1 has no name"), ([{"name": "A"}] * 2, "twice")]
)
def test_no_row_is_silently_dropped(typed, problem):
    with pytest.raises(InvalidInput, match=problem):
        rows.texts("env").write({}, typed)


def test_a_file_of_another_kind_is_refused():
    with pytest.raises(InvalidInput, match="of the kind 'finetune'"):
        job_of_file(b"kind: finetune", "job.yaml", "training")


def test_a_file_with_half_a_character_is_refused():
    assert job_of_file(rb'name: "\ud83d\ude00"', "job.yaml", "training")["name"] == "😀"
    with pytest.raises(InvalidInput, match=r"holds '\\ud83d', which is half a character"):
        job_of_file(rb'env: {A: "x\ud83d"}', "job.yaml", "training")


def test_settings_without_a_field_are_named():
    job = {"kind": "finetune", "notify": "team", "env": {"A": "1"}, "parameters": {"epochs": 1, "padding_free": False}}
    assert not_among(job, ["notify.topic", "env", "parameters.epochs"]) == ["parameters.padding_free"]


def test_a_job_says_only_what_differs_from_its_algorithm():
    template = {"kind": "training", "command": "a", "resources": {"gpu": 1}, "env": {"A": "1", "B": "2"}}
    whole = fields.FLAVOR.write(template | {"env": {"B": "2"}}, "big")
    job = differences(template, whole, {})
    assert job == {"resources": None, "flavor": "big", "env": {"A": None}}
    assert parse_spec(fill_template(template, job)) == parse_spec(whole)


def test_a_resubmission_changes_only_what_was_edited():
    given = {"kind": "finetune", "model": "a/b", "dataset": "d@1", "evaluate": {"mode": "auto", "judge": "j"}}
    stored = dump_spec(parse_spec(given | {"algorithm": "mine@1", "submitter_env": {"PATH": "/bin"}, "retries": 2}))
    job = fields.number("evaluate.max_samples").write(fields.number("retries").write(from_stored(stored), ""), "5")
    again = dump_spec(parse_spec(apply_changes(stored, resubmitted_with(stored, job))))
    assert again == stored | {"retries": 0, "submitter_env": {}, "evaluate": stored["evaluate"] | {"max_samples": 5}}


def test_impossible_pairs_and_presets_come_from_the_spec():
    pairs = [(stage, method) for stage in ("sft", "dpo", "kto", "rm", "ppo") for method in ("lora", "qlora", "full")]
    assert [pair for pair in pairs if tuning.pair_problem(*pair)] == [("rm", "full"), ("ppo", "full")]
    assert tuning.preset_parameters({"preset": "fast", "parameters": {"lora_rank": 4}})["lora_alpha"] == 8


def test_a_linked_finetune_brings_its_test_set_and_a_dataset_its_stage():
    link = tuning.linked_finetune({"a": {"evaluate": {"dataset": "test@2"}}, "b": {}})
    assert link.write({}, "a") == {"finetune_job": "a", "dataset": "test@2"}
    assert link.write(link.write({}, "a"), "b") == {"finetune_job": "b"}
    assert [link.write({"dataset": "chosen"}, each)["dataset"] for each in "ab"] == ["chosen", "chosen"]
    assert tuning.training_dataset({"pairs": ["dpo", "rm"]}).write({}, "pairs")["stage"] == "dpo"


def test_only_the_flavors_own_cards_within_the_quota_count_as_free():
    def node(accelerator, gpu):
        free = Amount(cpu=8, memory_bytes=1, gpu=gpu)
        about = {"name": "n", "pool": "p", "scenario": "training", "state": "ready", "architecture": "x86_64"}
        return NodeStatus(**about, vendor="nvidia", accelerator=accelerator, total=free, free=free, gpus=[])

    unset = dict.fromkeys(("cpu", "memory", "scratch", "architecture", "vendor"))
    flavor = Flavor(
        name="h", tenants=[], gpu=2, gpu_compute_percent=100, gpu_memory_percent=100, accelerator="h100", **unset
    )
    job = {"kind": "training", "framework": "mpi", "flavor": "h", "roles": {"launcher": {}, "worker": {"replicas": 2}}}
    nodes = [node("NVIDIA H100", 1), node("NVIDIA A100", 8)]
    assert describe_capacity(job, {"h": flavor}, nodes, None, None) == ("Needs 4 GPUs, 1 is free.", False)

    job, used = {"kind": "training", "resources": {"gpu": 2}}, Amount(cpu=1, memory_bytes=0, gpu=3)
    queues = [Queue.model_construct(max_gpu=quota, used=used) for quota in (4, 100, None)]
    assert [describe_capacity(job, {}, nodes, None, queue) for queue in queues] == [
        ("Needs 2 GPUs, 1 is free in the queue's quota.", False),
        *[("Needs 2 GPUs, 9 are free.", True)] * 2,
    ]
