"""Algorithms and `job compare`, through a real server."""

import json
import shlex

import pytest

from trainshed.spec.errors import Forbidden, InvalidInput, NotFound

pytestmark = pytest.mark.slow

ECHO = {"kind": "training", "command": "echo $TOKEN | wc -c"}


def test_a_job_runs_the_algorithms_code_with_what_differs(site):
    (site.cwd / "saved").mkdir()
    (site.cwd / "saved/show.sh").write_text('echo first "$@"; ls\n')
    (site.cwd / "saved/job.yaml").write_text("kind: training\ncommand: bash show.sh\nhyperparameters: {lr: 1, n: 2}\n")
    create = ("algorithm", "create", "show", "-f", "saved/job.yaml", "--allow", "cpu")
    assert [site.json(*create)["version"] for _ in range(2)] == [1, 1]
    (site.cwd / "saved/show.sh").write_text("echo second\n")
    assert site.json(*create)["version"] == 2
    assert "hyperparameters.lr 1" in " ".join(site.cli("algorithm", "info", "show@1").stdout.split())

    (site.cwd / "mine.yaml").write_text("algorithm: show@1\nhyperparameters: {n: null}\n")
    job = site.finish(
        site.client.jobs.get(site.json("job", "create", "-f", "mine.yaml", "--set=hyperparameters.lr=3")["id"])
    )
    assert site.lines(job) == ["first --lr=3", "job.yaml", "show.sh"]
    info = " ".join(site.cli("job", "info", job.id).stdout.split())
    assert "Algorithm: show@1 Code: sha256:" in info and "Command: bash show.sh Hyperparameters: lr=3 " in info
    assert site.json("job", "check", "--algorithm", "show")["spec"]["algorithm"] == "show@2"
    newest = site.json("run", "--algorithm", "show")
    assert (newest["name"], newest["spec"]["algorithm"]) == ("show", "show@2")

    (site.cwd / "show.sh").write_text("echo own\n")
    assert "own" in site.cli("run", "--algorithm", "show", "--set", "code=.").stdout
    (site.cwd / "mine.yaml").write_text("algorithm: show\nresources:\n  gpu: 1\n")
    assert "runs on CPUs only. Set it to 0 (mine.yaml, line 3)" in site.cli("run", "-f", "mine.yaml", code=2).stderr

    assert site.cli("algorithm", "delete", "show").stdout == "Deleted show@2, show@1.\n"
    again = site.finish(site.client.jobs.resubmit(job.id))
    assert site.lines(again)[0] == "first --lr=3"
    with pytest.raises(InvalidInput, match="CPUs only"):
        site.client.jobs.resubmit(job.id, {"resources.gpu": 1})
    with pytest.raises(InvalidInput, match="no algorithm 'show'"):
        site.client.jobs.create({"algorithm": "show"})
    assert site.client.algorithms.create("show", ECHO).version == 3


def test_the_server_merges_and_holds_a_job_to_its_flavors(site):
    for name in ("tiny-one", "tiny-two"):
        site.client.flavors.create(name, cpu=1)
    site.client.algorithms.create("sized", ECHO | {"resources": {"cpu": 2}}, flavors=["tiny-one"])
    with site.http() as http:
        replies = [
            http.post("/jobs/check", json={"algorithm": "sized", "flavor": flavor}).json()
            for flavor in ("tiny-one", "tiny-two", None)
        ]
    assert (replies[0]["spec"]["command"], replies[0]["spec"]["algorithm"]) == (ECHO["command"], "sized@1")
    assert [reply["error"]["code"] for reply in replies[1:]] == ["not_allowed_by_algorithm"] * 2
    with pytest.raises(InvalidInput, match="flavors"):
        site.client.algorithms.create("sized", ECHO, flavors=["absent"])


def test_a_colleagues_algorithm_gets_no_secret_and_no_right_unasked(site, program):
    program("bwrap")
    author = site.colleague()
    runner, admin = (site.colleague(role=role, tenant=author.tenant) for role in ("member", "admin"))
    author.client.secrets.set("token", "the author's")
    runner.client.secrets.set("token", "mine!!")
    author.client.algorithms.create("count", ECHO | {"secrets": {"TOKEN": "token"}})
    assert author.client.jobs.check({"algorithm": "count"}).spec["secrets"] == {"TOKEN": "token"}

    with pytest.raises(Forbidden, match=r"add: --set secrets\.TOKEN=token"):
        runner.client.jobs.create({"algorithm": "count"})
    job = runner.finish(runner.client.jobs.create({"algorithm": "count", "secrets": {"TOKEN": "token"}}))
    assert runner.lines(job)[0] == str(len("mine!!\n"))
    assert runner.client.jobs.check({"algorithm": "count", "secrets": None}).spec["secrets"] == {}
    with pytest.raises(Forbidden, match="unconfined"):
        admin.client.jobs.create({"algorithm": "count", "secrets": None})
    with pytest.raises(Forbidden, match="add a version"):
        runner.client.algorithms.create("count", ECHO)
    with pytest.raises(NotFound):
        site.colleague().client.algorithms.get("count")


def logging(name, *values):
    lines = [json.dumps({"step": step, name: value}) for step, value in enumerate(values, 1)]
    return f'printf "%s\\n" {shlex.join(lines)} >> "$TRAINSHED_METRICS_FILE"'


def test_jobs_are_ranked_by_their_best_finite_validation_loss(site):
    nan = float("nan")
    commands = [
        logging("loss", 0.001),
        logging("val_loss", nan, float("-inf")),
        logging("eval_loss", 0.9, 0.5, 0.7),
        logging("validation/loss", 0.3, nan),
        logging("eval/loss", 0.5),
    ]
    jobs = [site.submit(command, env={"SAME": "1"}, retries=index % 2) for index, command in enumerate(commands)]
    ids = [site.finish(job).id for job in jobs]
    compared = site.json("job", "compare", *ids)["jobs"]
    assert [(ids.index(job["id"]), job["rank"]) for job in compared] == [(3, 1), (2, 2), (4, 2), (0, None), (1, None)]
    assert compared[0]["metrics"] == {"val_loss": {"last": "NaN", "best": {"step": 1, "value": 0.3}, "diverged_at": 2}}
    assert compared[0]["settings"] == {"command": commands[3], "retries": 1}

    table = " ".join(site.cli("job", "compare", ids[2], ids[3]).stdout.split())
    assert "best val_loss 0.3 (step 1) 0.5 (step 2)" in table
    assert "val_loss nan (diverged at 2) 0.7" in table
    assert "not ranked" in site.client.jobs.compare(ids[:2]).warnings[0]
    with pytest.raises(InvalidInput, match="two different jobs"):
        site.client.jobs.compare([ids[0], ids[0]])
    with pytest.raises(NotFound):
        site.colleague().client.jobs.compare(ids)
