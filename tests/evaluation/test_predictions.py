"""Files of predictions through a real server, and the report in all its forms."""

import csv
import io
import json
import os
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.engine.jobs import chat, write_lines
from tests.harness import Site, strict_json
from trainshed.spec.errors import Conflict, InvalidInput

pytestmark = [pytest.mark.engine, pytest.mark.slow]

LABELS = ["退款", "=1+1", "<script>alert(1)</script>"]
RIGHT = [LABELS[row % 3] for row in range(60)]
ODD = "\x1b[2J<img src=x onerror=alert(1)>"
#: The model is wrong on the first three rows, and the baseline on the last thirty.
ANSWERS = {"model": [LABELS[1], ODD, "", *RIGHT[3:]], "baseline": [*RIGHT[:30], *["no idea"] * 30]}
JOB_FILE = """
kind: evaluation
name: <b>sorter</b>
predictions: model.jsonl
baseline_predictions: baseline.jsonl
labels: labels.txt
"""
GOOD = b'{"prediction": "a", "references": ["a"]}\n'


@pytest.fixture(scope="module")
def scored(engine_python, program, tmp_path_factory):
    """A member's job, on a server whose GPU it has no use for."""
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("predictions")).start("--cpus=4", "--gpus=1")
    member, folder = site.colleague(), site.cwd / "files"
    folder.mkdir()
    for role, answers in ANSWERS.items():
        rows = enumerate(zip(answers, RIGHT, strict=True), start=1)
        lines = [{"prompt": f"Ticket {row}", "prediction": said, "references": [right]} for row, (said, right) in rows]
        write_lines(folder / f"{role}.jsonl", lines)
    (folder / "labels.txt").write_text("\r\n".join([*LABELS, "", "unused"]), encoding="utf-8-sig")
    (folder / "job.yaml").write_text(JOB_FILE)
    printed = site.cli("run", "-f", "files/job.yaml", env=member.env).stdout
    (job,) = member.client.jobs.list().items
    output = Path(site.client.jobs.get(job.id).output_dir)
    yield SimpleNamespace(site=site, member=member, job=job, printed=printed, output=output)
    site.close()


def report(scored, *flags, **options):
    return scored.site.cli("job", "report", scored.job.id, *flags, env=scored.member.env, **options).stdout


def test_the_verdict_the_regressions_and_the_matrices(scored):
    found = strict_json(report(scored, "--json"))
    figures = [found[group]["accuracy"]["value"] for group in ("metrics", "baseline", "difference")]
    assert (found["verdict"], figures, found["decoding"]) == ("better", [95, 50, 45], None)
    assert [(each["row"], each["model"]["prediction"]) for each in found["regressions"]] == [
        (1, "=1+1"),
        (2, ODD),
        (3, ""),
    ]
    assert found["confusion"]["model"]["labels"] == [*LABELS, "unused"]
    assert found["confusion"]["model"]["counts"] == [[19, 1, 0, 0, 0], [0, 19, 0, 0, 1], [0, 0, 19, 0, 1], [0] * 5]
    assert found["confusion"]["model"]["image_path"] is None
    assert "No sample has the label 'unused'" in found["warnings"][0]
    assert "Verdict: better. The model is better than its baseline on 60 samples" in scored.printed
    assert "\x1b" not in scored.printed + report(scored, "--samples")
    assert [(each.cpu, each.gpus) for each in scored.job.replicas] == [(1, [])]


def test_job_metrics_prints_where_the_image_is_and_a_member_can_fetch_it(scored):
    site, job = scored.site, scored.job.id
    assert {str(scored.output / "confusion/model.svg"), "95.0%"} <= set(site.cli("job", "metrics", job).stdout.split())
    shown = site.cli("job", "confusion", job, "--of", "baseline", "--image", "m.svg", env=scored.member.env).stdout
    assert "Baseline: accuracy 50.0%" in shown
    assert (site.cwd / "m.svg").read_bytes() == (scored.output / "confusion/baseline.svg").read_bytes()
    assert "Those it has: model, baseline" in site.cli("job", "confusion", job, "--of", "../report", code=2).stderr


def test_samples_come_in_pages_and_as_json_and_csv(scored):
    reports, job = scored.member.client.reports, scored.job.id
    first = reports.samples(job, limit=40)
    last = reports.samples(job, limit=20, cursor=first.next_cursor)
    assert ([each.row for each in first.items + last.items], last.next_cursor) == (list(range(1, 61)), None)
    for cursor in ("7", "-1", "x"):
        with pytest.raises(InvalidInput, match="next_cursor"):
            reports.samples(job, cursor=cursor)
    whole = strict_json(report(scored, "--samples", "--json"))
    assert (whole["verdict"], [each["model"]["prediction"] for each in whole["items"]]) == ("better", ANSWERS["model"])

    samples, metrics = (
        list(csv.DictReader(io.StringIO(report(scored, *flags, "--csv").removeprefix("\ufeff"))))
        for flags in (["--samples"], [])
    )
    assert len(samples) == 60
    assert [samples[0][key] for key in ("references", "model_prediction", "model_accuracy")] == ["退款", "'=1+1", "0.0"]
    assert [(each["metric"], each["finding"]) for each in metrics] == [("accuracy", "better"), ("macro_f1", "better")]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_holds_everything_as_text_and_is_never_one_that_the_job_wrote(scored):
    (scored.output / "report.html").write_text("<script>planted</script>")
    report(scored, "--dest", "saved")
    saved = scored.site.cwd / "saved"
    assert sorted(os.listdir(saved)) == ["metrics.csv", "report.html", "report.json", "samples.csv"]
    page = Page((saved / "report.html").read_text())
    assert page.tags.count("article") == 3 + 60
    assert {"<b>sorter</b>", "Better", ODD, *LABELS} <= set(page.texts)
    assert {"script", "img", "link"}.isdisjoint(page.tags)
    assert {"src", "href", "onerror"}.isdisjoint(page.attributes)
    with scored.site.http() as http:
        for path in ("report/files/report.html", "confusion/model/image"):
            assert "sandbox" in http.get(f"/jobs/{scored.job.id}/{path}").headers["Content-Security-Policy"]


@pytest.mark.parametrize("file", ["report.json", "samples.jsonl", "confusion/model.json"])
def test_a_damaged_or_replaced_file_is_a_clear_error(scored, file):
    path, kept = scored.output / file, scored.output / "kept"
    path.rename(kept)
    uneven = json.loads(kept.read_bytes().split(b"\n{")[0]) | {"counts": [[1]], "baseline": {}, "row": "x"}
    try:
        for content in (b"[" * 100_000, b'{"a": "\\ud800"}', b"[]", json.dumps(uneven).encode(), "link", "fifo"):
            if isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.symlink_to(kept) if content == "link" else os.mkfifo(path)
            with pytest.raises(Conflict, match="missing or damaged"):
                list(scored.member.client.reports.file(scored.job.id, "report.html"))
            path.unlink()
    finally:
        kept.replace(path)


@pytest.mark.parametrize(
    ("content", "fields", "problem"),
    [
        (GOOD + b"\n{oops\n[1]\n", {}, "line 3 is not JSON; line 4 is not a JSON object"),
        (b'{"answer": "a"}\n' * 7, {}, 'line 5 has no "prediction"; and 2 more lines'),
        (b'{"prediction": null, "references": ["a"]}', {}, "line 1 has a prediction that is null"),
        (GOOD + b'{"prediction": "a", "references": []}', {}, 'line 2 has no "references"'),
        (GOOD + '{"prediction": "退"}'.encode("gbk"), {}, "line 2 is not UTF-8"),
        (GOOD.decode().encode("utf-16"), {}, "in UTF-16"),
        (b"\n", {}, "the file is empty"),
        (b"[\n  " + GOOD + b"]", {}, "the file is one JSON list"),
        (GOOD * 2, {"baseline_predictions": GOOD}, "it has 1 line and `predictions` has 2"),
        (GOOD, {"baseline_predictions": GOOD.replace(b'["a"]', b'["b"]')}, "does not have the references of line 1"),
        (GOOD, {"labels": ["b", "c"]}, "the right answer of row 1, 'a', is not among them"),
        (GOOD, {"labels": b"a\nb\na"}, "'a' is there twice"),
        (GOOD, {"labels": "absent.txt"}, "labels: cannot read"),
        (GOOD, {"metrics": ["perplexity"]}, "perplexity needs the model itself"),
        (GOOD, {"baseline": "a/b"}, "Give its answers as `baseline_predictions`"),
    ],
)
def test_a_bad_file_is_refused_at_submission(scored, tmp_path, content, fields, problem):
    spec = {"kind": "evaluation", "predictions": content, **fields}
    for field, value in spec.items():
        if isinstance(value, bytes):
            (tmp_path / field).write_bytes(value)
            spec[field] = str(tmp_path / field)
    with pytest.raises(InvalidInput) as refusal:
        scored.member.client.jobs.create(spec)
    assert problem in refusal.value.message


def test_llamafactorys_rouge_is_of_jiebas_words_however_long_the_texts(scored, tmp_path):
    many = " ".join(f"w{n}" for n in range(600))
    texts = [("我爱北京天安门", "我爱上海"), (many, many.replace("w", "v")), ("", "空")]
    file = write_lines(tmp_path / "own.jsonl", [{"predict": said, "label": right} for said, right in texts])
    client = scored.member.client
    job = scored.member.finish(
        client.jobs.create({"kind": "evaluation", "predictions": file, "metrics": "llamafactory"})
    )
    words, long, empty = (each.model.scores for each in client.reports.all_samples(job.id))
    # Two of the four words are two of the reference's three.
    assert [words[f"llamafactory_rouge-{n}"] for n in "12l"] == pytest.approx([400 / 7, 40, 400 / 7], abs=1e-3)
    assert long["llamafactory_rouge-l"] == sum(empty.values()) == 0


def test_the_server_opens_no_path_and_no_upload_of_another_tenants(scored):
    mine = str(scored.site.cwd / "files/model.jsonl")
    with scored.site.http() as http:
        for predictions in (mine, scored.job.spec["predictions"]):
            reply = http.post("/jobs", json={"kind": "evaluation", "predictions": predictions})
            assert "is not an upload" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"kind": "evaluation", "metrics": ["preference"]}, "row 1 has no chosen and rejected answer"),
        ({"kind": "evaluation", "metrics": ["f1"]}, "these answers are free text"),
        ({"kind": "finetune", "evaluate": {"labels": ["a", "b"]}}, "evaluate: labels: the right answer of row 1"),
    ],
)
def test_an_unsuitable_dataset_is_refused_at_submission(scored, tiny_model, tmp_path, fields, problem):
    client = scored.site.client
    client.datasets.add("prose", write_lines(tmp_path / "rows.jsonl", [chat(f"{n}", "word " * 30) for n in range(20)]))
    with pytest.raises(InvalidInput, match=problem):
        client.jobs.create({"model": str(tiny_model), "dataset": "prose", **fields})


def test_the_uploads_last_as_long_as_a_job_names_them(scored, tmp_path):
    jobs, blobs = scored.member.client.jobs, scored.site.home.blobs
    (tmp_path / "own.jsonl").write_bytes(GOOD)
    before = len(list(blobs.glob("*/kept/*")))
    for changes in ({}, {"predictions": str(tmp_path / "own.jsonl"), "baseline_predictions": None, "labels": None}):
        job = jobs.resubmit(scored.job.id, changes)
        assert len(list(blobs.glob("*/kept/*"))) == before + bool(changes)
        jobs.wait(jobs.stop(job.id, force=True).id)
        jobs.purge(jobs.release(job.id).id)
        assert len(list(blobs.glob("*/kept/*"))) == before
