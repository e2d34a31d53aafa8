"""Queues, preemption and nodes, with real jobs on a real server."""

import json
import os

import pytest

from tests.harness import ROOT, eventually, until_exists
from trainshed.spec.errors import Conflict, InvalidInput

pytestmark = pytest.mark.slow

FOREVER = "echo up; sleep 1000"


def running(site, job):
    eventually(lambda: site.status(job) == "running")
    return job


def statuses(site, jobs):
    return [site.status(job) for job in jobs]


def test_preemption_spends_no_retry_and_lets_the_victim_save(own_site):
    site = own_site.start("--cpus=1")
    script = f"trap 'echo saved; exit 0' TERM; echo try $TRAINSHED_ATTEMPT; {until_exists(site.cwd / 'go')} 2>/dev/null"
    victim = site.submit(script, priority="low", retries=0)
    for attempt in (1, 2, 3):
        eventually(lambda attempt=attempt: f"try {attempt}" in site.lines(victim))
        urgent = site.run("true", priority="high")
        assert urgent.status == "succeeded"
    (site.cwd / "go").touch()

    assert (site.finish(victim).status, site.finish(victim).attempt) == ("succeeded", 4)
    assert site.lines(victim).count("saved") == 3
    requeued = [event.message for event in site.events(victim) if event.type == "queued"][-1]
    assert (
        requeued
        == f"Preempted for job {urgent.id}, because it has a higher priority. Queued again, with no retry spent."
    )


def test_lent_capacity_is_taken_back_with_one_eviction(own_site):
    site = own_site.start("--cpus=8")
    site.client.queues.create("a", weight=3)
    site.client.queues.create("b", weight=5)
    borrowers = [running(site, site.submit(FOREVER, queue="a")) for _ in range(4)]
    running(site, site.submit(FOREVER, queue="b"))

    running(site, site.submit(FOREVER, queue="b", replicas=4))

    assert statuses(site, borrowers) == ["running", "running", "running", "queued"]
    assert [site.client.jobs.get(job.id).attempt for job in borrowers] == [1] * 4
    assert site.client.jobs.get(borrowers[-1].id).end_reason == "preempted"
    assert [(q.used.cpu, q.waiting) for q in site.client.queues.list().items[1:]] == [(3, 1), (5, 0)]


def test_a_preemption_survives_a_restart_and_the_slot_goes_to_the_claimant(own_site):
    site = own_site.start("--cpus=1")
    victim = site.submit(f"trap 'echo told' TERM; echo up; {until_exists(site.cwd / 'saved')}", priority="low")
    eventually(lambda: site.lines(victim))
    claimant = site.submit(FOREVER)
    eventually(lambda: "told" in site.lines(victim))  # a job that ends before it is told has succeeded
    assert (site.status(victim), site.client.jobs.explain(claimant.id).cause) == ("stopping", "preempting")
    site.kill()
    (site.cwd / "saved").touch()
    site.start("--cpus=1")
    running(site, claimant)
    assert (site.status(victim), site.client.jobs.get(victim.id).end_reason) == ("queued", "preempted")

    assert "Raise its priority to high" in " ".join(site.client.jobs.explain(victim.id).advice)
    site.client.policies.update("default", max_priority="medium")
    assert site.client.jobs.explain(victim.id).advice == []


def test_a_queue_without_reclaim_keeps_what_it_borrowed_until_that_is_changed(own_site):
    site = own_site.start("--cpus=2")
    site.cli("queue", "create", "keeps", "--no-reclaim")
    borrowers = [running(site, site.submit(FOREVER, queue="keeps")) for _ in range(2)]
    claimant = site.submit(FOREVER)
    assert not site.client.jobs.wait(claimant.id, timeout_seconds=0.5).replicas
    assert statuses(site, borrowers) == ["running", "running"]
    site.cli("queue", "update", "keeps", "--reclaim")
    running(site, claimant)


def test_a_large_job_starts_amid_a_flow_of_small_ones(own_site):
    site = own_site.start("--cpus=4")
    first = [running(site, site.submit(until_exists(site.cwd / f"go-{i}"))) for i in range(3)]
    large = site.submit("true", replicas=4)
    small = []
    for index, job in enumerate(first):
        small.append(site.submit(FOREVER))
        (site.cwd / f"go-{index}").touch()
        site.finish(job)
    assert site.finish(large).status == "succeeded"
    for job in small:
        running(site, job)


def test_a_gang_starts_from_min_available_and_is_told_its_size(own_site):
    site = own_site.start("--cpus=4")
    running(site, site.submit(FOREVER, replicas=2))
    whole = site.submit("true", replicas=4)
    explanation = site.client.jobs.explain(whole.id)
    assert explanation.place_in_line == 1
    assert any("min_available" in advice for advice in explanation.advice)
    site.client.jobs.stop(whole.id)
    served = site.submit("true", framework="tensorflow", roles={"chief": {}, "ps": {}, "worker": {"replicas": 2}})
    assert not any("min_available" in advice for advice in site.client.jobs.explain(served.id).advice)
    site.client.jobs.stop(served.id)

    job = site.run(["sh", "-c", "env | grep ^WORLD_"], replicas=4, min_available=2)
    assert site.lines(job) == ["WORLD_SIZE=2"] * 2
    assert "of the 4 replicas that it asked for" in site.events(job)[1].message
    record = site.json("job", "explain", job.id)
    assert (record["cause"], record["nodes"][0]["node"], len(record["evidence"])) == ("completed", "local", 2)
    assert record["nodes"][0]["score"] is not None


def test_a_waiting_jobs_priority_can_be_raised(own_site):
    site = own_site.start("--cpus=1")
    holder = running(site, site.submit(until_exists(site.cwd / "go"), priority="high"))
    jobs = [site.submit(f"echo {name} >> {site.cwd}/order") for name in ("first", "second")]
    assert site.json("job", "priority", jobs[1].id, "high")["priority"] == "high"
    assert [site.client.jobs.explain(job.id).place_in_line for job in jobs] == [2, 1]
    assert holder.id in site.cli("job", "explain", jobs[1].id).stdout
    with pytest.raises(Conflict, match="only while a job waits"):
        site.client.jobs.set_priority(holder.id, 1)
    (site.cwd / "go").touch()
    site.finish(jobs[0])
    assert (site.cwd / "order").read_text().split() == ["second", "first"]


def test_a_quota_holds_jobs_back_and_refuses_those_that_exceed_it(own_site):
    site = own_site.start("--cpus=8", "--gpus=8")
    site.cli("queue", "create", "research", "--tenant", "default", "--max-gpu", "4")
    with pytest.raises(InvalidInput, match="allows 4 GPUs and this job needs 8"):
        site.submit("true", queue="research", resources={"gpu": 8})
    running(site, site.submit(FOREVER, queue="research", resources={"gpu": 3}))
    held_back = site.submit("true", queue="research", resources={"gpu": 2})
    assert "quota" in site.client.jobs.explain(held_back.id).cause
    assert site.run("true", resources={"gpu": 2}).status == "succeeded"
    site.cli("queue", "update", "research", "--unset", "max-gpu")
    assert site.finish(held_back).status == "succeeded"


def test_cordon_drain_and_scenario(own_site):
    site = own_site.start("--cpus=2")
    job = running(site, site.submit(until_exists(site.cwd / "go"), retries=0))
    assert site.json("node", "cordon", "local")["state"] == "cordoned"
    late = site.submit("true")
    assert "cordon" in site.client.jobs.explain(late.id).model_dump_json()
    assert site.status(job) == "running"

    site.cli("node", "drain", "local")
    eventually(lambda: site.status(job) == "queued")
    assert site.client.jobs.get(job.id).end_reason == "evicted"

    site.client.nodes.update("local", scenario="inference", cordoned=False)
    assert "training" in site.client.jobs.explain(late.id).summary
    with pytest.raises(InvalidInput, match="training"):
        site.submit("true")
    (site.cwd / "go").touch()
    site.cli("node", "update", "local", "--scenario", "training")
    assert [(site.finish(each).status, site.finish(each).attempt) for each in (job, late)] == [
        ("succeeded", 2),
        ("succeeded", 1),
    ]


def test_reserved_gpus_and_shares_of_a_card(own_site):
    site = own_site.start("--cpus=8", "--gpus=2")
    assert [card["state"] for card in site.json("node", "reserve", "local", "0")["gpus"]] == ["reserved", "free"]
    site.cli("flavor", "create", "half", "--gpu=1", "--gpu-compute-percent=50", "--gpu-memory-percent=40")
    halves = [site.submit("echo $CUDA_VISIBLE_DEVICES; sleep 1000", flavor="half") for _ in range(3)]
    assert [eventually(lambda job=job: site.lines(job)) for job in halves[:2]] == [["1"], ["1"]]
    assert (site.status(halves[2]), site.client.pools.get("default").free.gpu) == ("queued", 0)
    site.cli("node", "reclaim", "local", "0")
    assert eventually(lambda: site.lines(halves[2])) == ["0"]
    assert site.client.pools.get("default").free.gpu == 0.5


def test_a_gpu_that_a_colleague_uses_outside_the_platform_is_not_handed_out(own_site, tmp_path):
    site, cards = own_site, tmp_path / "cards.json"

    def set_outsiders(*pids):
        cards.with_suffix(".new").write_text(json.dumps({"cards": [{"compute": pids}, {}]}))
        cards.with_suffix(".new").replace(cards)

    set_outsiders(os.getpid())
    site.env |= {"PYTHONPATH": str(ROOT / "tests/backends/stand_in_nvml"), "STAND_IN_NVML": str(cards)}
    site.start("--cpus=4")
    first, second = (site.submit("echo $CUDA_VISIBLE_DEVICES; sleep 1000", resources={"gpu": 1}) for _ in range(2))
    assert eventually(lambda: site.lines(first)) == ["1"]
    explanation = site.client.jobs.explain(second.id)
    assert "GPU 0" in " ".join(explanation.evidence)
    assert "outside" in explanation.summary + " ".join(explanation.evidence)
    set_outsiders()
    assert eventually(lambda: site.lines(second)) == ["0"]


def test_a_memory_limit_ends_a_job_and_none_is_invented(site):
    hog = ["python", "-c", "import time; data = b'x' * 300 * 2**20; time.sleep(float(__import__('sys').argv[1]))"]
    limited = site.run([*hog, "1000"], resources={"memory": "100Mi"})
    assert (limited.status, limited.end_reason) == ("failed", "out_of_memory")
    assert "resources.memory" in site.client.jobs.explain(limited.id).advice[0]
    assert site.run([*hog, "1"]).status == "succeeded"
