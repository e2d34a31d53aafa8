"""What can be checked in the manual without a server."""

import re
from pathlib import Path

import pytest
from typer import TyperException

from tests.docs import scenes
from tests.docs.pages import MARKS, PAGES, Block, Page
from tests.docs.parsing import PROGRAMS, check_mention, cli, parse
from tests.docs.running import is_printed, outside_hosts
from tests.harness import ROOT
from trainshed import Client, InvalidInput
from trainshed.settings import Settings
from trainshed.spec.kubernetes import KubernetesSettings

every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def check_accounted_for(block):
    assert block.marks.keys() <= MARKS, f"{block.place} has an unknown mark"
    assert block.marks.get("skip") != "", f"{block.place} gives no reason for its skip"
    is_run = block.language in ("sh", "console", "python", "yaml")
    is_read = f'"{block.marks.get("file")}"' in Path(scenes.__file__).read_text()
    assert is_run or is_read or "skip" in block.marks, f"nothing runs {block.place}. See tests/docs/pages.py"


@every_page
def test_every_block_parses_and_is_run_or_says_why_not(page):
    for block in page.blocks:
        check_accounted_for(block)
        parse(block)


@every_page
def test_commands_in_sentences_and_tables_exist(page):
    wrong = []
    for words in (span.content.split() for span in page.inline("code_inline")):
        is_whole = bool(words) and words[0] in PROGRAMS
        if is_whole or (len(words) > 1 and words[0] in cli().commands):
            try:
                check_mention(words[is_whole:])
            except AssertionError as error:
                wrong.append(f"{' '.join(words)}: {error}")
    assert not wrong


@every_page
def test_links_lead_somewhere(page):
    broken = []
    for link in page.inline("link_open", "image"):
        address = link.attrs.get("href") or link.attrs["src"]
        path, _, anchor = address.partition("#")
        target = page.path.parent / path if path else page.path
        if "://" not in address and not (target.exists() and (not anchor or anchor in Page(target).anchors)):
            broken.append(address)
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {Path(link.attrs["href"]).stem for link in PAGES["README"].inline("link_open")}
    assert PAGES.keys() - linked == {"README"}


def test_the_pages_that_other_files_name_exist():
    files = [path for folder in ("src", "tests", "deploy", "examples") for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".yaml", ".sh", ".service", ".txt")]
    assert {name for text in texts for name in re.findall(r"\bdocs/([\w-]+)\.md", text)} <= PAGES.keys()


def test_every_setting_is_in_the_manual():
    spans = {span.content for page in PAGES.values() for span in page.inline("code_inline")}
    assert {*Settings.model_fields, *KubernetesSettings.model_fields} - spans == set()


def test_the_sdk_has_the_methods_that_its_page_lists(tmp_path):
    rows = re.findall(r"(?m)^\| `client\.(.*?) \| (.*) \|$", PAGES["sdk-and-api"].text)
    assert rows
    with Client(home=tmp_path) as client:
        for nouns, methods in rows:
            for noun in re.findall(r"(\w+)`", nouns):
                listed = re.findall(r"`(\w+)`", methods)
                assert [name for name in listed if not hasattr(getattr(client, noun), name)] == [], noun


@pytest.mark.parametrize(
    ("language", "marks", "text"),
    [
        ("sh", {"skip": "needs a GPU"}, "cd x && trainshed run --gpus 1 -- python train.py"),
        ("sh", {}, "shed job explian JOB"),
        ("sh", {}, "echo x | trainshed secret set"),
        ("console", {}, "$ trainshed job list --status lost\n"),
        ("yaml", {}, "retry: 3"),
        ("yaml", {"of": "settings"}, "prot: 1"),
        ("yaml", {"of": "chart"}, "volume: {sise: 1Ti}"),
        ("sh", {"skip": ""}, "true"),
        ("text", {}, "What nothing prints"),
        ("", {}, "trainshed job list"),
    ],
)
def test_a_wrong_example_is_noticed(language, marks, text):
    with pytest.raises((AssertionError, TyperException, InvalidInput)):
        check_accounted_for(block := Block("page.md:1", language, marks, text))
        parse(block)


def test_other_output_and_outside_hosts_are_noticed():
    assert is_printed("Job a (JOB) has\nfailed. ...", "Job a (bcdf) has failed.\nMore")
    assert not is_printed("Job a (JOB) has failed.", "Job a (bcdf) has failed.\nMore")
    text = "s3://b http://127.0.0.1:1/x mailto://u:p@one.example?x --address two.example/a https://HOST:1"
    assert outside_hosts(text) == {"one.example", "two.example", "HOST"}
