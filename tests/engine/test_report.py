from trainshed.engine.report import Answer, build_report

RIGHT = Answer(" yes\n", "yes", "finished")
WRONG = Answer("no", "yes", "finished")


def test_only_a_finished_answer_can_match():
    assert RIGHT.matches(lowercase=False)
    assert not Answer("yes", "yes", "cut_off").matches(lowercase=False)


def test_case_counts_unless_lowercased():
    answer = Answer("Yes", "yES", "finished")
    assert (answer.matches(lowercase=False), answer.matches(lowercase=True)) == (False, True)


def test_without_a_baseline_there_is_no_verdict():
    report = build_report([RIGHT, RIGHT, RIGHT, WRONG], None, lowercase=False, trained_rows=0)
    assert report["metrics"]["accuracy"]["value"] == 75
    assert [report[key] for key in ("baseline", "difference", "verdict", "warnings")] == [None, None, None, []]
    assert report["summary"].startswith("Accuracy is 75.0% on 4 rows")


def test_a_regression_is_called_worse():
    report = build_report([WRONG] * 15 + [RIGHT] * 5, [RIGHT] * 20, lowercase=False, trained_rows=0)
    assert (report["verdict"], report["difference"]["accuracy"]["value"]) == ("worse", -75)
    assert "worse than its baseline: accuracy is 25.0% against 100.0%" in report["summary"]
