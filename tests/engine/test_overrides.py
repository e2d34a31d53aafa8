import json
from pathlib import Path

import pytest

import trainshed.engine
from tests.engine.jobs import Job, finetune_config
from trainshed.engine.errors import JobError
from trainshed.engine.overrides import checked_overrides
from trainshed.engine.parameter_table import PINNED_FILE, read_table

PINNED = Path(trainshed.engine.__file__).with_name(PINNED_FILE)
WRITE_TABLE = """
from trainshed_engine.installed_parameters import installed_table
from trainshed_engine.parameter_table import table_text
open("parameters.txt", "w").write(table_text(installed_table()))
"""
READ_FORMAT = """
from pathlib import Path
from trainshed_engine.chat_format import read_format_settings
print(read_format_settings(Path()))
"""


def check(complete=True, **overrides):
    return checked_overrides(finetune_config(overrides=overrides), read_table(PINNED.read_text()), complete=complete)


@pytest.mark.engine
@pytest.mark.slow
def test_the_servers_table_is_that_of_the_pinned_release(engine_python, tmp_path):
    result = Job(engine_python, tmp_path).run([engine_python, "-c", WRITE_TABLE])
    assert result.returncode == 0, result.stdout
    assert PINNED.read_text() == (tmp_path / PINNED_FILE).read_text(), f"copy {tmp_path / PINNED_FILE} to {PINNED}"


def test_numbers_arrive_as_numbers_and_text_as_text():
    checked = check(learning_rate="2e-5", max_steps=1e3, run_name="007", warmup_steps=0, stage="sft", seed=None)
    assert checked == {"learning_rate": 2e-5, "max_steps": 1000, "run_name": "007", "warmup_steps": 0, "stage": "sft"}
    assert type(checked["max_steps"]) is int


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("learning_rate", "fast", "'fast' is not a number"),
        ("learning_rate", "nan", "is not a number"),
        ("learning_rate", "1e999", "is not a number"),
        ("learning_rate", True, "is not a number"),
        ("learning_rate", [1], "is not a number"),
        ("learning_rate", -1, "must be above 0"),
        ("per_device_train_batch_size", 0, "must be above 0"),
        ("max_steps", 2.5, "is not a whole number"),
        ("bf16", "false", "is not true or false"),
        ("template", 3, "is not text"),
        ("pref_loss", "best", "is not one of: sigmoid"),
        ("pref_loss", {}, "is not one of"),
        ("max_stepz", 3, "Did you mean 'max_steps'"),
        ("stage", "dpo", "Set the job's `stage`"),
        ("model_name_or_path", "/etc", "Set the job's `model`"),
        ("quantization_bit", 4, "method: qlora"),
        ("hf_hub_token", "hf_x", "trainshed secret set"),
    ],
)
def test_junk_is_refused_by_name(name, value, complaint):
    with pytest.raises(JobError, match=complaint) as refused:
        check(**{name: value})
    assert refused.value.field == f"overrides.{name}"


def test_no_credential_can_be_given_where_the_job_shows_it():
    names = [name for name in read_table(PINNED.read_text()) if name.endswith(("hub_token", "_key"))]
    assert len(names) == 5
    for name in names:
        with pytest.raises(JobError, match="trainshed secret set"):
            check(**{name: "x"})


@pytest.mark.engine
def test_a_models_folder_gives_its_chat_format_and_no_other_parameter(engine_python, tmp_path):
    settings = {"template": "chatml", "trust_remote_code": True, "model_name_or_path": "another/model"}
    (tmp_path / "chat_format.json").write_text(json.dumps(settings))
    result = Job(engine_python, tmp_path).run([engine_python, "-c", READ_FORMAT])
    assert result.stdout == "{'template': 'chatml'}\n"


def test_another_release_may_have_other_parameters():
    assert check(complete=False, brand_new=1) == {"brand_new": 1}
