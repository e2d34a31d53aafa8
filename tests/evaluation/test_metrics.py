"""Each metric, on answers that are given."""

import json
import math
import random
from xml.etree import ElementTree

import pytest
from sacrebleu.metrics import BLEU

from tests.engine.jobs import chat, write_lines
from trainshed.engine.auto_metrics import auto_scorers
from trainshed.engine.confusion_image import draw_matrix
from trainshed.engine.errors import JobError
from trainshed.engine.records import Row
from trainshed.engine.report import build_report
from trainshed.engine.samples import group_rows
from trainshed.engine.scoring import Answer, Reading, Sample

CONFIG = dict.fromkeys(("metrics", "labels", "bleu_tokenizer", "model", "baseline", "predictions_file"))
CONFIG |= {"lowercase": False, "trained_files": []}
PAIR = {"messages": [{"role": "user", "content": "q"}], "chosen": {"role": "assistant", "content": "yes " * 20}}
PAIR |= {"rejected": {"role": "assistant", "content": "no"}}


def report_on(samples, **settings):
    roles = list(samples[0].answers or samples[0].readings)
    scorers = auto_scorers(CONFIG | settings, samples)
    for scorer in scorers:
        scorer.check(samples, roles)
    return build_report(samples, [scorer.score(samples, roles) for scorer in scorers], 0)


def answered(predictions, references):
    return [
        Sample(line, [], list(right), answers={"model": Answer(text)})
        for line, (text, right) in enumerate(zip(predictions, references, strict=True), start=1)
    ]


def values(report, group="metrics"):
    return {name: figure["value"] for name, figure in report[group].items()}


def grouped(records):
    return group_rows(Row(line, record) for line, record in enumerate(records, start=1))


@pytest.fixture(scope="module")
def cases(shared):
    return json.loads((shared / "data/public/metric_cases.json").read_text())


@pytest.mark.parametrize("tokenizer", [None, "none", "intl"])
def test_the_published_bleu_is_reproduced(cases, tokenizer):
    case = cases["sacrebleu_tests"]
    samples = answered(case["hypotheses"], zip(*case["reference_streams"], strict=True))
    report = report_on(samples, metrics=["bleu"], bleu_tokenizer=tokenizer)
    assert values(report)["bleu"] == pytest.approx(case["published"][tokenizer or "13a"], abs=1e-6)
    assert report["about"]["bleu"]["signature"].startswith(f"nrefs:2|case:mixed|eff:no|tok:{tokenizer or '13a'}|")


def test_the_published_rouge_is_reproduced(cases):
    case = cases["hf_evaluate_rouge"]
    report = report_on(answered(case["predictions"], case["references_per_prediction"]), metrics=["rouge"])
    assert values(report) == pytest.approx({name: 100 * v for name, v in case["published"].items()}, abs=0.005)


def test_bleu_is_sacrebleus_on_any_corpus_however_few_words_match():
    generator = random.Random(0)

    def sentence():
        return " ".join(generator.choices("abcdefG", k=generator.randint(0, 7)))

    for _ in range(60):
        predictions = [sentence() for _ in range(generator.randint(1, 4))]
        references = [[sentence() for _ in range(generator.randint(1, 3))] for _ in predictions]
        streams = [[(each + [None] * 2)[at] for each in references] for at in range(3)]
        found = values(report_on(answered(predictions, references), metrics=["bleu"]))["bleu"]
        assert found == pytest.approx(BLEU().corpus_score(predictions, streams).score)


@pytest.mark.parametrize(
    ("text", "near", "tokenizer"),
    [
        ("今天的天气很好我们去公园吧", "今天的天气很差我们去公园吧", "zh"),
        ("きょうはとてもいい天気ですね", "きょうはとてもわるい天気ですね", "char"),
        ("मैं आज बाज़ार जा रहा हूँ और फल लूँगा", "मैं कल बाज़ार जा रहा हूँ और फल लूँगा", "13a"),
    ],
)
def test_other_scripts_are_scored_by_their_own_words(text, near, tokenizer):
    same, similar = (report_on(answered([each], [[text]]), metrics=["bleu", "rouge"]) for each in (text, near))
    assert values(same) == pytest.approx(dict.fromkeys(("bleu", "rouge1", "rouge2", "rougeL"), 100))
    assert all(50 < value < 100 for value in values(similar).values())
    assert f"|tok:{tokenizer}|" in same["about"]["bleu"]["signature"]
    assert "|tok:unicode|" in same["about"]["rouge1"]["signature"]


def test_chinese_rouge_counts_characters_and_latin_words_in_it_whole():
    report = report_on(answered(["我爱用Python。"], [["我不用 python"]]), metrics=["rouge"])
    assert (values(report)["rouge1"], values(report)["rouge2"]) == pytest.approx((75, 100 / 3))


def test_lower_casing_is_applied_and_signed():
    samples = answered(["THE CAT SAT ON THE MAT"], [["the cat sat on the mat"]])
    kept, lowered = (report_on(samples, metrics=["bleu", "accuracy"], lowercase=each) for each in (False, True))
    assert (values(kept), values(lowered)) == (
        {"bleu": 0, "accuracy": 0},
        pytest.approx({"bleu": 100, "accuracy": 100}),
    )
    assert "|case:lc|" in lowered["about"]["bleu"]["signature"]


def test_llamafactorys_bleu_is_of_characters_and_has_its_own_name():
    report = report_on(answered(["abcdef"], [["abcdeg"]]), metrics=["llamafactory", "bleu"])
    assert values(report)["llamafactory_bleu-4"] == pytest.approx(100 * (2 / 6) ** 0.25, abs=1e-4)
    assert values(report)["bleu"] == 0


def test_label_figures_and_the_column_for_other_answers():
    right = ["猫"] * 4 + ["狗"] * 4 + ["007"] * 2
    given = ["猫", "猫", "猫", "狗", "狗", "狗", "a dog", "a dog", "7", "鸟"]
    report = report_on(answered(given, [[each] for each in right]), labels=["猫", "狗", "007", "鸟"])
    matrix = report["confusion"]["model"]
    assert matrix["counts"] == [[3, 1, 0, 0, 0], [0, 2, 0, 0, 2], [0, 0, 0, 1, 1], [0] * 5]
    assert matrix["per_label"][1] == pytest.approx(
        {"label": "狗", "samples": 4, "precision": 200 / 3, "recall": 50, "f1": 400 / 7}
    )
    assert matrix["other_answers"] == [{"text": "a dog", "samples": 2}, {"text": "7", "samples": 1}]
    assert values(report) == pytest.approx({"accuracy": 50, "macro_f1": (600 / 7 + 400 / 7 + 0) / 3})
    assert (matrix["accuracy"], matrix["macro_f1"]) == pytest.approx(tuple(values(report).values()))
    assert "No sample has the label '鸟'" in report["warnings"][0]


def test_an_accent_matches_however_it_is_stored():
    report = report_on(answered(["caf\u00e9", "th\u00e9"], [["cafe\u0301"], ["th\u00e9"]]), labels=["café", "thé"])
    assert values(report) == {"accuracy": 100, "macro_f1": 100}


def test_a_few_perfect_answers_do_not_make_macro_f1_certain():
    labels = ["red", "green", "blue"] * 5
    report = report_on(answered(labels, [[label] for label in labels]), labels=labels[:3])
    assert report["metrics"]["macro_f1"] == pytest.approx({"value": 100, "low": 79.6, "high": 100}, abs=0.05)


def test_a_right_answer_outside_the_given_labels_is_refused():
    with pytest.raises(JobError, match="the right answer of row 2, 'c', is not among them"):
        report_on(answered(["a", "a"], [["a"], ["c"]]), labels=["a", "b"])


def test_labels_stay_text_in_the_image():
    labels = ["<script>alert(1)</script>", "退款 & 换货", 'a"\x00\x1b[31m']
    image = ElementTree.fromstring(draw_matrix("model", labels, [[5, 0, 0, 1], [0, 7, 0, 0], [2, 0, 0, 0]]))
    assert {node.tag.rpartition("}")[2] for node in image.iter()} == {"svg", "title", "rect", "text", "g", "path"}
    texts = [node.text for node in image.iter("{http://www.w3.org/2000/svg}text")]
    assert (texts.count(labels[0]), texts.count(labels[1]), texts[-4:]) == (2, 2, ["5", "1", "7", "2"])


def read(**by_role):
    """By role, then by sample: its readings by side, each as (tokens, value) or None."""
    samples = [Sample(line, [], ["yes " * 20], rows=[Row(line, PAIR)]) for line in range(1, len(by_role["model"]) + 1)]
    for role, given in by_role.items():
        for sample, sides in zip(samples, given, strict=True):
            sample.readings[role] = {side: [one and Reading(*one) for one in each] for side, each in sides.items()}
    return samples


def test_perplexity_is_weighted_by_tokens_and_counts_what_is_too_long():
    samples = read(model=[{"reference": [(1, -5)]}, {"reference": [(4, -2), (5, -3)]}, {"reference": [None]}])
    report = report_on(samples, metrics=["perplexity"])
    assert values(report)["perplexity"] == pytest.approx(math.e)
    assert (report["too_long"], report["about"]["perplexity"]["missing"]) == ({"model": 1}, 1)
    assert report["warnings"][0].startswith("1 of the 3 samples has no perplexity: too long for the context")


@pytest.mark.parametrize(("tokens", "verdict"), [(4, "better"), (5, "invalid")])
def test_perplexities_decide_only_where_the_tokens_are_the_same(tokens, verdict):
    samples = read(model=[{"reference": [(4, -4)]}] * 30, baseline=[{"reference": [(tokens, -9)]}] * 30)
    assert report_on(samples, metrics=["perplexity"])["verdict"] == verdict


def test_pairs_are_ranked_by_each_tokens_likelihood_or_by_reward():
    def pair(chosen):
        return {"chosen": [(10, chosen)], "rejected": [(2, -4)]}

    samples = read(model=[pair(-10), pair(-25), pair(-20), pair(-3)], baseline=[pair(-30)] * 3 + [pair(-1)])
    by_likelihood = report_on(samples)
    assert values(by_likelihood) == {"preference": 62.5, "preference_shift": 75}
    assert values(by_likelihood, "baseline") == {"preference": 25, "preference_shift": 50}
    assert values(report_on(samples, model={"is_reward": True})) == {"preference": 25}


@pytest.mark.parametrize(
    ("records", "settings", "expected"),
    [
        ([chat(f"{n}", "ab"[n % 2]) for n in range(6)], {}, "Accuracy Classification"),
        ([chat(f"{n}", "ab"[n % 2]) for n in range(6)], {"metrics": ["accuracy"]}, "Accuracy Classification"),
        ([chat(f"{n}", f"{n}") for n in range(6)], {}, "Accuracy Perplexity"),
        ([chat(f"{n}", f"{n} is a number that this sentence is about") for n in range(6)], {}, "Bleu Rouge Perplexity"),
        ([chat(f"{n}", f"这句话说的是第{n}个数字的事") for n in range(6)], {"predictions_file": "f"}, "Bleu Rouge"),
        ([PAIR], {}, "PairRanking"),
    ],
)
def test_the_default_metrics_suit_the_data(records, settings, expected):
    assert [type(each).__name__ for each in auto_scorers(CONFIG | settings, grouped(records))] == expected.split()


def test_the_trained_rows_tell_that_a_small_test_set_is_a_label_task(tmp_path):
    trained = write_lines(tmp_path / "train.jsonl", [chat(f"{n}", "abc"[n % 3]) for n in range(12)])
    _, scorer = auto_scorers(CONFIG | {"trained_files": [trained]}, grouped([chat("x", "a"), chat("y", "b")]))
    assert scorer.labels.names == ["a", "b", "c"]


def test_rows_that_share_a_prompt_are_one_sample():
    samples = grouped([chat("a", "1"), chat("b", "2"), chat("a", "3"), chat("a", "4") | {"label": False}])
    assert [(each.line, each.references) for each in samples] == [(1, ["1", "3"]), (2, ["2"])]


def test_a_model_that_has_diverged_is_worse_and_its_perplexity_is_short_enough_to_read():
    samples = [
        Sample(line, [], ["a"], readings={"model": {"reference": [Reading(1, -400 - line)]}}) for line in range(40)
    ]
    for sample in samples:
        sample.readings["baseline"] = {"reference": [Reading(1, -2)]}
    report = report_on(samples, metrics=["perplexity"])
    assert report["verdict"] == "worse"
    assert "perplexity is 1.54e+182 against 7.39 (+1.54e+182, " in report["summary"]


def test_the_interval_of_macro_f1_covers_the_truth_where_each_label_has_few_samples():
    labels, covered = [str(number) for number in range(50)], 0
    for seed in range(30):
        generator = random.Random(seed)
        right = generator.choices(range(50), k=400)
        said = [each if generator.random() < 0.6 else (each + generator.randint(1, 49)) % 50 for each in right]
        samples = answered(map(str, said), [[str(each)] for each in right])
        found = report_on(samples, metrics=["macro_f1"], labels=labels)["metrics"]["macro_f1"]
        covered += found["low"] <= 60 <= found["high"]
    assert covered >= 28


def test_lines_that_repeat_a_prompt_and_its_answers_are_no_further_evidence():
    def report(prompt_of):
        samples = [
            Sample(
                line,
                [{"role": "user", "content": prompt_of(line)}],
                ["yes"],
                answers={"model": Answer(said), "baseline": Answer("yes")},
            )
            for line, said in enumerate(["yes", "yes", "yes", "no", "no"] * 60)
        ]
        return report_on(samples, metrics=["accuracy"])

    repeated, different, instructed = report(lambda line: str(line % 5)), report(str), report(lambda _: "Answer.")
    assert [each["verdict"] for each in (repeated, different, instructed)] == ["no_difference", "worse", "worse"]
    assert values(repeated) == values(different) == {"accuracy": 60}
    assert repeated["warnings"][0].startswith("Of the 300 lines, the intervals and the verdict count 5:")
    assert different["warnings"] == instructed["warnings"] == []


def test_llamafactorys_figures_have_no_say_beside_a_judge():
    config, samples = CONFIG | {"metrics": ["llamafactory"]}, answered(["a"], [["a"]])
    assert [auto_scorers(config | {"judge": judge}, samples)[0].decides for judge in (None, {"name": "big"})] == [
        True,
        False,
    ]
