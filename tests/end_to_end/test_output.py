"""Logs and metrics, from a job's output to a reader."""

import itertools
import math
import re
import socket
import tarfile

import pytest

from tests.harness import eventually, python, strict_json, until_exists
from trainshed.spec.errors import NotFound
from trainshed.spec.logs import Output

FIVE_MEGABYTES = "seq -f '%099.0f' 50000"


def test_a_job_that_prints_much_finishes_with_no_viewer(site):
    job = site.run(FIVE_MEGABYTES)
    assert job.status == "succeeded"
    assert [int(line) for line in site.lines(job)] == list(range(1, 50_001))


def test_a_viewer_that_never_reads_holds_up_nothing(site):
    job = site.submit(f"{until_exists(site.cwd / 'go')}; {FIVE_MEGABYTES}; {FIVE_MEGABYTES}")
    with socket.socket() as viewer:
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        viewer.connect(("127.0.0.1", int(site.address.url.rpartition(":")[2])))
        headers = f"Host: x\r\nAuthorization: Bearer {site.address.token}"
        viewer.sendall(f"GET /api/v1/jobs/{job.id}/logs/stream?follow=true HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert viewer.recv(12) == b"HTTP/1.1 200"
        (site.cwd / "go").touch()
        assert site.finish(job).status == "succeeded"
        assert len(site.lines(job)) == 100_000


def test_a_progress_bar_is_one_live_line_and_the_raw_log_keeps_it_all(site):
    raw = "".join(f"\r{number}/50000" for number in range(1, 50_001)).encode()
    job = site.submit(f"printf '\\r%s/50000' $(seq 50000); {until_exists(site.cwd / 'go')}")
    outputs = (item for item in site.client.logs.stream(job.id, follow=True) if isinstance(item, Output))
    for output in outputs:
        assert output.lines == []
        if output.live == "50000/50000":
            break
    assert site.client.logs.preview(job.id).lines == ["50000/50000"]
    assert site.cli("job", "logs", job.id).stdout == "50000/50000\n"

    (site.cwd / "go").touch()
    assert [(output.lines, output.live) for output in outputs] == [(["50000/50000"], None)]
    assert b"".join(site.client.logs.raw(job.id)) == raw


def test_half_a_character_survives_a_pause_and_a_bad_byte_is_replaced(site):
    job = site.submit(rf"printf 'a\xe4\xb8'; {until_exists(site.cwd / 'go')}; printf '\xad\x80b\nnext\n'")
    outputs = (item for item in site.client.logs.stream(job.id, follow=True) if isinstance(item, Output))
    assert next(outputs).live == "a"
    (site.cwd / "go").touch()
    assert [line for output in outputs for line in output.lines] == ["a中\ufffdb", "next"]


def test_output_cannot_be_mistaken_for_the_streams_own_framing(site):
    lines = ["", "event: end", "data: {}", "", "a\u2028b\x85c", "[bold]x[/]"]
    job = site.run(python("import sys; print(*sys.argv[1:], sep='\\n')", *lines))
    assert site.lines(job) == lines


def test_each_replica_of_each_attempt_has_two_logs(site):
    job = site.run("seq 60; echo rank $RANK try $TRAINSHED_ATTEMPT >&2; [ $TRAINSHED_ATTEMPT = 2 ]", retries=1)
    names = [f"attempt-{n}/worker-0/{log}.log" for n in (1, 2) for log in ("runner", "model")]
    assert [log["name"] for log in site.json("job", "list-logs", job.id)["items"]] == names

    preview = site.cli("job", "preview-log", job.id, "--file", "model.log").stdout.splitlines()
    assert preview == [*map(str, range(12, 61)), "rank 0 try 2"]
    assert "exit code 1" in site.client.logs.preview(job.id, names[0]).lines[-1]
    assert site.cli("job", "logs", job.id, "--tail", "1").stdout == "rank 0 try 2\n"
    assert site.cli("job", "logs", job.id, "--attempt", "1", "--tail", "1").stdout == "rank 0 try 1\n"

    assert site.cli("job", "download-logs", job.id).stdout == f"{site.cwd}/{job.id}-logs.tar.gz\n"
    with tarfile.open(site.json("job", "download-logs", job.id, "--dest", "new/folder")["path"], "r:gz") as archive:
        assert archive.getnames() == [f"{job.id}/{name}" for name in names]
        assert archive.extractfile(f"{job.id}/{names[1]}").read().endswith(b"60\nrank 0 try 1\n")


@pytest.mark.parametrize("name", ["plan.json", "../../../../../server.json", "/etc/passwd"])
def test_only_logs_can_be_read(site, name):
    with pytest.raises(NotFound, match="list-logs"):
        site.client.logs.preview(site.run("true").id, name)


def test_several_replicas_lines_are_prefixed(site):
    job = site.run("echo $RANK", framework="pytorch", replicas=2)
    assert site.cli("job", "logs", job.id).stdout == "[master-0] 0\n[worker-0] 1\n"
    assert site.cli("job", "logs", job.id, "--replica", "worker-0").stdout == "1\n"


def report(*lines):
    return "".join(f"echo '{line}' >> $TRAINSHED_METRICS_FILE; " for line in lines)


def test_a_diverging_loss_is_strict_json_is_shown_and_is_never_best(site):
    losses = ["1", "NaN", "Infinity", "0.5", "-Infinity"]
    job = site.run(report(*(f'{{"step": {step}, "loss": {loss}}}' for step, loss in enumerate(losses, 1))))
    with site.http() as http:
        replies = {path: strict_json(http.get(f"/jobs/{job.id}{path}").text) for path in ("", "/metrics", "/events")}
    (series,) = replies["/metrics"]["series"]
    assert series["values"] == [1, "NaN", "Infinity", 0.5, "-Infinity"]
    assert (series["best"], series["diverged_at"]) == ({"step": 4, "value": 0.5}, 2)
    assert site.json("job", "metrics", job.id) == replies["/metrics"]
    assert math.isnan(site.client.jobs.metrics(job.id).series[0].values[1])
    shown = site.cli("job", "metrics", job.id).stdout
    assert "diverged: it was NaN or infinite at step 2" in shown
    assert "Best training loss: 0.5 at step 4" in shown


def test_metrics_and_progress_show_while_the_job_runs(site):
    first = report('{"step": 0, "eval_loss": 2.5, "eval_steps_per_second": 7, "total_steps": 40}')
    job = site.submit(
        first + report('{"step": 10, "loss": 2}', '{"step": 20, "loss": 1}') + until_exists(site.cwd / "go")
    )
    eventually(lambda: (progress := site.client.jobs.get(job.id).progress) and progress.step == 20)
    shown = site.cli("job", "metrics", job.id).stdout
    assert "TRAINING\nStep  Loss\n10    2\n20    1\n" in shown
    assert "VALIDATION\nStep  Loss  Steps per second\n0     2.5   7\n" in shown
    assert "      2.5 |o\n" in shown
    (site.cwd / "go").touch()
    assert site.finish(job).progress.model_dump() == {"step": 20, "total_steps": 40, "seconds_left": None}
    times = site.client.jobs.metrics(job.id).series[0].times
    assert job.created_at.timestamp() - 0.001 <= times[0] <= site.finish(job).ended_at.timestamp()


def test_unusable_metric_lines_are_reported_and_cost_no_others(site):
    bad = report("junk", '{"loss": 1}', '{"step": 1, "loss": 3, "phase": "warm"}')
    job = site.run(bad + """printf '{"step": 2, "loss": 2}' >> $TRAINSHED_METRICS_FILE""")
    metrics = site.client.jobs.metrics(job.id)
    assert [(series.name, series.values) for series in metrics.series] == [("loss", [3, 2])]
    assert [warning.split(": ")[1][:6] for warning in metrics.warnings] == ["line 1", "line 2", "line 3"]


def test_a_metrics_file_that_is_written_anew_is_read_anew(site):
    rewrite = report('{"step": 2, "loss": 0.125}').replace(">>", ">")
    job = site.submit(report('{"step": 1, "loss": 1}') + f"{until_exists(site.cwd / 'go')}; {rewrite}")
    eventually(lambda: site.client.jobs.metrics(job.id).series)
    (site.cwd / "go").touch()
    metrics = site.client.jobs.metrics(site.finish(job).id)
    assert (metrics.series[0].values, metrics.warnings) == ([1, 0.125], [])


def test_a_long_series_is_whole_or_thinned_on_request(site):
    code = "import os; open(os.environ['TRAINSHED_METRICS_FILE'], 'w').writelines("
    job = site.run(python(code + """'{"step": %d, "loss": %d}\\n' % (s, s == 777) for s in range(100_000))"""))
    assert site.client.jobs.metrics(job.id).series[0].steps == list(range(100_000))
    (thinned,) = site.client.jobs.metrics(job.id, max_points=50).series
    assert len(thinned.steps) <= 50
    assert (777 in thinned.steps, thinned.count) == (True, 100_000)


def test_the_beginning_of_100000_lines_is_as_reachable_as_the_end(site):
    job = site.run("seq 100000")
    for query, first in (({}, 99_998), ({"start": 1}, 1), ({"start": 54_321}, 54_321), ({"before": 54_321}, 54_318)):
        page = site.client.logs.preview(job.id, lines=3, **query)
        assert (page.lines, page.first_line) == ([str(first + n) for n in range(3)], first)
        assert (page.next_line, page.total_lines) == (first + 3 if query else None, 100_000)
    shown = site.cli("job", "preview-log", job.id, "--start", 2, "--lines", 2)
    assert (shown.stdout, "Earlier: --before 2. Later: --start 4." in shown.stderr) == ("2\n3\n", True)
    assert "has 100,000 lines" in site.cli("job", "preview-log", job.id, "--start", 100_001).stderr
    assert "not both" in site.cli("job", "preview-log", job.id, "--start", 1, "--before", 5, code=2).stderr


@pytest.mark.slow
def test_a_capped_log_is_bounded_while_the_job_runs_and_can_still_be_followed_and_explained(own_site):
    own_site.env["TRAINSHED_MAX_LOG_SIZE"] = "64Ki"
    site = own_site.start()
    job = site.submit(f"echo step 1 loss=2; seq 500000; {until_exists(site.cwd / 'go')}; echo the cause; exit 3")
    eventually(lambda: site.status(job) == "running" and site.client.logs.preview(job.id).lines[-1:] == ["500000"])
    files = (site.home.jobs / job.id).rglob("*")
    assert sum(path.stat().st_size for path in files if "model.log" in str(path) and path.is_file()) <= 2**16

    follower = site.client.logs.lines(job.id, follow=True)
    followed = list(itertools.takewhile(lambda line: line != "500000", follower))
    site.kill()
    site.start()
    (site.cwd / "go").touch()
    followed += ["500000", *follower]
    (gap,) = [index for index, line in enumerate(followed) if line.startswith("[Trainshed left out 3.2 MiB here.")]
    assert followed[:gap] == ["step 1 loss=2", *map(str, range(1, gap))]
    assert followed[gap + 1 :] == [*map(str, range(int(followed[gap + 1]), 500_001)), "the cause"]
    assert b"".join(site.client.logs.raw(job.id)).decode().splitlines() == followed
    assert site.client.logs.preview(job.id, start=499_001, lines=1).lines == ["499000"]
    assert "the cause" in str(site.client.jobs.explain(job.id).evidence)
    assert site.client.jobs.metrics(job.id).series[0].values == [2]


def test_printed_steps_give_progress_and_time_left_in_the_list(site):
    job = site.submit(f"echo step 1/1000 loss=2; {until_exists(site.cwd / 'go')}; echo step 2/1000 loss=1; sleep 1000")
    eventually(lambda: site.client.jobs.get(job.id).progress)
    (site.cwd / "go").touch()
    assert eventually(lambda: site.client.jobs.get(job.id).progress.seconds_left) > 1
    for command in (["list", "--limit=1"], ["info", job.id]):
        assert re.search(r"2/1000, \d[\w. ]+ left", site.cli("job", *command).stdout)
