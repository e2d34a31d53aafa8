"""Real datasets, and awkward files of the kinds that trip other trainers."""

import json

MAPPINGS = {"banking77": {"prompt": "text", "response": "category"}, "e2e": {"prompt": "mr", "response": "ref"}}
UNUSABLE = {
    "pref_en_rasbt.json": (6, "chosen and rejected are the same"),
    "messages_tools_zh_xtuner.jsonl": (5, "a part that is not text"),
    "prompt_completion_sambanova_dialogue.jsonl": (1, "'prompt' is given more than once"),
}


def parts(value):
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from parts(child)


def awkward(shared, outcome):
    folder = shared / "data" / "awkward"
    files = json.loads((folder / "expected.json").read_bytes())["files"]
    cases = [(name, (folder / name).read_bytes(), case) for name, case in files.items() if case["outcome"] == outcome]
    assert cases
    return cases


def test_awkward_but_sound_files_import_unharmed(add, shared):
    for name, content, expected in awkward(shared, "accept"):
        result = add(content, name)
        assert result.records == expected["records"], name
        assert expected["stage"] in result.stages, name
        for survivor in expected["must_survive"]:
            assert survivor["value"] in parts(result.rows[survivor["record"] - 1]), name
        assert not any(text.encode() in result.canonical for text in expected.get("must_not_appear", ())), name
        assert sum(row.get("label", 0) for row in result.rows) == expected.get("desirable", 0), name


def test_awkward_and_unsound_files_are_refused_with_the_place(add, refusal, shared):
    for name, content, expected in awkward(shared, "refuse"):
        message = refusal(content, name).message
        assert expected["cause"] in message, name
        assert (f"line {expected['line']}:" if "line" in expected else f"record {expected['record']}:") in message, name
        assert "turn" not in expected or f"turn {expected['turn']}" in message, name
        assert [skip["record"] for skip in add(content, name, skip_invalid=True).skips] == [expected["record"]], name


def test_public_datasets_import_but_for_unusable_rows(add, shared):
    folder = shared / "data" / "public"
    for entry in json.loads((folder / "manifest.json").read_bytes()):
        name = entry["file"]
        result = add((folder / name).read_bytes(), name, skip_invalid=True, **MAPPINGS.get(name.split("_")[0], {}))
        unusable, cause = UNUSABLE.get(name, (0, ""))
        assert (result.records, result.skipped) == (entry["records"] - unusable, unusable), name
        assert all(cause in problem for problem in result.problems), name
