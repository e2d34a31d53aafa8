from trainshed.engine.exact_match import Accuracy
from trainshed.engine.report import build_report, sample_record
from trainshed.engine.scoring import Answer, Metric, Sample, Scores, preference
from trainshed.reports.page import page_chunks
from trainshed.spec.report import Report

RIGHT, WRONG = Answer(" yes\n"), Answer("no")


def blank(number):
    return [Sample(line, [], []) for line in range(1, number + 1)]


def accuracy_report(lowercase=False, **answers):
    samples = [
        Sample(line, [], ["yes", "Sure"], answers=dict(zip(answers, given, strict=True)))
        for line, given in enumerate(zip(*answers.values(), strict=True), start=1)
    ]
    return build_report(samples, [Accuracy(lowercase).score(samples, list(answers))], 0)


def regressed(report):
    return [sample["row"] for sample in report["regressions"]]


def report_of(*metrics):
    return build_report(blank(len(metrics[0].values["model"])), [Scores(metrics)], 0)


def test_only_a_finished_answer_can_match_and_case_counts_unless_lowercased():
    answers = [RIGHT, Answer("yes", "cut_off"), Answer("Sure"), Answer("sURE")]
    assert accuracy_report(model=answers)["metrics"]["accuracy"]["value"] == 50
    assert accuracy_report(True, model=answers)["metrics"]["accuracy"]["value"] == 75


def test_without_a_baseline_there_is_no_verdict():
    report = accuracy_report(model=[RIGHT, RIGHT, RIGHT, WRONG])
    assert [report[key] for key in ("baseline", "difference", "verdict")] == [None, None, None]
    assert report["summary"] == "Accuracy is 75.0% (95% interval 30.1% to 95.4%) on 4 samples."


def test_a_regression_is_called_worse():
    report = accuracy_report(model=[RIGHT] * 5 + [WRONG] * 15, baseline=[RIGHT] * 20)
    assert (report["verdict"], report["difference"]["accuracy"]["value"]) == ("worse", -75)
    assert "worse than its baseline on 20 samples: accuracy is 25.0% against 100.0%" in report["summary"]
    assert regressed(report) == list(range(6, 16))


def test_a_missing_value_is_counted_and_kept_out_of_both_means():
    metric = Metric("grade", "grade", {"model": [None] + [4] * 19, "baseline": [1] + [2] * 19})
    report = report_of(metric)
    assert (report["metrics"]["grade"]["value"], report["baseline"]["grade"]["value"]) == (4, 2)
    assert (report["verdict"], report["about"]["grade"]["missing"]) == ("better", 1)
    assert report["warnings"][0].startswith("1 of the 20 samples has no grade")
    record = sample_record(0, blank(1)[0], [Scores([metric], details=[{"judge": "HTTP 500"}])])
    assert (record["model"]["scores"], record["details"]) == ({"grade": None}, {"judge": "HTTP 500"})


def test_too_many_missing_values_make_the_report_invalid():
    for values in ([None] * 3 + [4] * 17, [None] * 20):
        report = report_of(Metric("grade", "grade", {"model": values}, missing_because="the judge failed"))
        assert report["verdict"] == "invalid"
        assert report["summary"].endswith("of the 20 samples have no grade: the judge failed.")


def test_a_preference_is_a_share_of_wins():
    report = report_of(preference("wins", "share of wins", [1] * 14 + [0.5] * 4 + [0] * 2))
    assert (report["metrics"]["wins"]["value"], report["baseline"]["wins"]["value"]) == (80, 20)
    assert (report["verdict"], regressed(report)) == ("better", [19, 20])
    assert report_of(preference("wins", "share of wins", [0.5] * 20))["verdict"] == "no_difference"


def test_a_lower_perplexity_is_better_and_metrics_that_disagree_are_mixed():
    fell = {"model": [2 + index / 100 for index in range(20)], "baseline": [3] * 20}
    perplexity = Metric("perplexity", "perplexity", fell, lower_is_better=True)
    assert report_of(perplexity)["verdict"] == "better"
    assert report_of(perplexity, Metric("grade", "grade", fell))["verdict"] == "mixed"


def test_the_page_names_the_metric_that_ranked_the_regressions_though_it_has_no_figure():
    ungraded = Metric("grade", "grade", {"model": [None] * 3, "baseline": [None] * 3})
    report = report_of(ungraded, Metric("bleu", "BLEU", {"model": [1] * 3, "baseline": [2] * 3}))
    assert b"behind its baseline, by grade." in b"".join(page_chunks(Report(job="j", **report), []))
