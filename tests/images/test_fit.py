import pytest

from trainshed.images.fit import misfit, need_of
from trainshed.spec.image import ImageTags
from trainshed.spec.image_address import Address
from trainshed.spec.parse import parse_spec

TUNE = {"kind": "finetune", "model": "a/b", "dataset": "d"}


def training(framework=None):
    return {"kind": "training", "command": "x", "framework": framework}


@pytest.mark.parametrize(
    ("tags", "job", "vendors", "problem"),
    [
        ({}, training("pytorch"), ["amd"], None),
        ({"framework": "mindspore"}, training(), [], None),
        ({"framework": "tensorflow"}, training("pytorch"), [], "is for tensorflow, and this job is for pytorch"),
        ({"framework": "tensorflow"}, TUNE, [], "this job is for pytorch"),
        ({"scenarios": ["finetune"]}, TUNE, [], None),
        ({"scenarios": ["fine-tuning"]}, training(), [], "needs it for training"),
        ({"scenarios": ["fine-tuning"]}, TUNE | {"evaluate": True}, [], "needs it for evaluation"),
        ({"vendor": "NVIDIA"}, training(), [], None),
        ({"vendor": "nvidia"}, training(), ["nvidia"], None),
        ({"vendor": "ascend"}, training(), ["nvidia"], "is for ascend accelerators, and this job may get nvidia"),
        ({"vendor": "cpu"}, training(), ["nvidia"], "is for CPUs alone"),
        ({"vendor": "amd"}, training(), ["nvidia", "amd"], "a flavor with a `vendor`"),
    ],
)
def test_an_image_fits_or_says_why_not(tags, job, vendors, problem):
    found = misfit(ImageTags(**tags), need_of(parse_spec(job), frozenset(vendors)))
    assert found is None if problem is None else problem in found


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("torch", "r.example/team/torch:latest"),
        ("a/torch:2.1", "r.example/team/a/torch:2.1"),
        ("Other.Example:5000/torch:2", "other.example:5000/torch:2"),
        ("localhost/torch", "localhost/torch:latest"),
        (f"[::1]:5000/t@sha256:{'0' * 64}", f"[::1]:5000/t@sha256:{'0' * 64}"),
    ],
)
def test_a_short_name_gets_the_default_registry(text, whole):
    address = Address.parse(text)
    assert str(address if address.host else address.under("r.example/team")) == whole


@pytest.mark.parametrize("text", ["", "Torch", "--privileged", "a b", "r.example/../x", "dir:/etc", "a:b:c", "a\n"])
def test_what_is_no_address_is_not_read_as_one(text):
    assert Address.parse(text) is None


def test_a_registrys_prefix_ends_at_a_slash():
    assert Address.parse("r.example/team/a").lies_in("r.example/team")
    assert not Address.parse("r.example/team2/a").lies_in("r.example/team")
    assert not Address.parse("r.example.org/team/a").lies_in("r.example")
