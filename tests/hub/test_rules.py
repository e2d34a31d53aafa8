"""The hub's and the export's pure parts."""

import math
from datetime import UTC, datetime

import pytest

from tests.hub.folders import safetensors, write_folder
from trainshed.engine.agreement import Agreement
from trainshed.engine.fingerprint import fingerprint
from trainshed.engine.modelfile import modelfile
from trainshed.engine.portable import portable_config, portable_tokenizer_config
from trainshed.services.model_card import model_card
from trainshed.spec.model import Model, Origin, is_model_file
from trainshed.storage.model_files import Incoming, ModelFolders


@pytest.mark.parametrize(
    ("dtype", "error", "effect", "holds"),
    [
        ("bfloat16", 0.1, 2.0, True),
        ("float32", 0.1, 2.0, False),
        ("bfloat16", 0.3, 2.0, False),
        ("bfloat16", 0.05, 0.05, False),  # a faint adapter, wholly lost
        ("float32", 1e-5, 0.0, True),  # an adapter that has learned nothing
        ("bfloat16", 0.1, None, True),
        ("bfloat16", math.nan, 2.0, False),
    ],
)
def test_the_tolerance_follows_the_number_type_and_the_adapters_effect(dtype, error, effect, holds):
    assert Agreement(dtype, error, effect, spread=3.0, same_token_share=1.0, positions=9).holds is holds


def test_a_fingerprint_follows_the_weights_and_not_their_files(tmp_path):
    def of(name, *shards):
        folder = write_folder(tmp_path / name, {f"{n}.safetensors": safetensors(**s) for n, s in enumerate(shards)})
        return fingerprint(folder.iterdir())

    a, b = bytes(range(256)) * 100, b"b" * 10
    assert of("one", {"a": a, "b": b}) == of("two", {"b": b}, {"a": a})
    assert of("one", {"a": a, "b": b}) != of("changed", {"a": a[:-1] + b"!", "b": b})
    pickled = write_folder(tmp_path / "pickled", {"x/model.bin": b"PK" * 9000, "y/model.bin": b"PK" * 8999 + b"!!"})
    assert fingerprint([pickled / "x/model.bin"]) != fingerprint([pickled / "y/model.bin"])


def test_a_config_gets_the_spelling_that_transformers_4_reads():
    scaling = {"rope_type": "llama3", "factor": 8.0}
    assert portable_config({"dtype": "bfloat16", "rope_parameters": {"rope_theta": 5e5, **scaling}}) == {
        "dtype": "bfloat16",
        "torch_dtype": "bfloat16",
        "rope_theta": 5e5,
        "rope_scaling": scaling,
    }
    config = {"tokenizer_class": "TokenizersBackend", "extra_special_tokens": ["<a>"]}
    portable = portable_tokenizer_config(config, "{{ x }}", is_whole=True)
    assert (portable["tokenizer_class"], portable["additional_special_tokens"]) == ("PreTrainedTokenizerFast", ["<a>"])
    assert "extra_special_tokens" not in portable


def test_a_modelfile_has_all_that_the_template_puts_around_the_messages():
    def render(messages):
        default = [{"role": "system", "content": 'Say """{{hi"'}] * (messages[0]["role"] != "system")
        return "<s>" + "".join(f"[{m['role']}]{m['content']}\n" for m in default + messages) + "[assistant]<think/>"

    quote, brace = '{{ "\\x22" }}', '{{ "{" }}'
    assert modelfile(render, ["</s>"], added_start="<s>") == (
        'FROM .\n\nTEMPLATE """{{ if .System }}[system]{{ .System }}\n[user]'
        f"{{{{ else }}}}[system]Say {quote * 3}{brace * 2}hi{quote}\n[user]{{{{ end }}}}"
        '{{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }}'
        '{{ else if eq .Role "assistant" }}\n[assistant]{{ .Content }}\n[user]{{ end }}{{ end }}'
        '\n[assistant]<think/>"""\n\nPARAMETER stop "</s>"\n'
    )


def test_a_system_message_that_the_template_refuses_opens_the_first_turn():
    def render(messages):
        return None if messages[0]["role"] == "system" else "".join(f"<{m['content']}>" for m in messages)

    assert "{{ if .System }}<{{ .System }}\n\n{{ else }}<{{ end }}" in modelfile(render, [])


def test_a_trainers_state_is_no_part_of_a_model():
    state = "optimizer.pt scheduler.pt rng_state_1.pth global_step8/mp_rank_00.pt trainer_state.json .git/HEAD"
    state += " trainer_resume_0.json checkpoint-is-incomplete.txt"
    model = "model.safetensors value_head.safetensors tokenizer.json scheduler/scheduler_config.json LICENSE"
    assert [name for name in (*state.split(), *model.split()) if is_model_file(name)] == model.split()


def test_users_text_stays_text_in_a_card():
    hostile = "<img src=x> ![a](http://b) | c\n# d"
    origin = Origin(settings={"overrides": {"default_system": hostile}}, metrics={hostile: 1.0})
    facts = {"name": "m", "version": 1, "reference": "m@1", "tenant": "t", "type": "adapter", "share": "private"}
    facts |= {"task": "chat", "is_adapter": True, "size_bytes": 1, "created_at": datetime.now(UTC)}
    card = model_card(Model(**facts, description=hostile, field=hostile, origin=origin))
    assert card.count(r"\<img src=x\> !\[a\](http://b) \| c") == card.count("img") == 4
    assert "\n# d" not in card


def test_after_a_crash_only_marked_folders_that_the_database_lacks_are_removed(tmp_path):
    folders, file = ModelFolders(tmp_path), {"a": Incoming(1, lambda: [b"a"])}
    recorded, half_done, of_another_database = names = [folders.begin(1) for _ in range(3)]
    for name in names:
        folders.fill(name, "model", file)
    folders.settle(of_another_database, keep=True)

    folders.settle_all({recorded})

    assert {path.name for path in tmp_path.iterdir()} == set(names) - {half_done}
