"""The server may die at any instant, and many may use it at once."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, is_alive, until_exists
from trainshed.spec.status import ACTIVE


@pytest.mark.slow
def test_a_new_server_adopts_the_live_job_and_concludes_the_ended_one(own_site):
    site = own_site.start("--cpus=2")
    live = site.submit(f"echo $$; {until_exists(site.cwd / 'live')}")
    doomed = site.submit(f"echo $$; {until_exists(site.cwd / 'doomed')}; exit 3")
    waiting = site.submit("true")
    (live_pid,), (doomed_pid,) = (eventually(lambda job=job: site.lines(job)) for job in (live, doomed))

    site.kill()
    (site.cwd / "doomed").touch()
    eventually(lambda: not is_alive(doomed_pid))
    assert is_alive(live_pid)
    site.start("--cpus=2")

    assert (site.finish(doomed).status, site.finish(doomed).exit_code) == ("failed", 3)
    assert site.finish(waiting).status == "succeeded"
    assert site.status(live) == "running"
    (site.cwd / "live").touch()
    assert (site.finish(live).status, site.finish(live).attempt, site.lines(live)) == ("succeeded", 1, [live_pid])


@pytest.mark.slow
def test_run_follows_across_a_restart_without_losing_or_repeating_a_line(own_site):
    site = own_site.start()
    run = site.popen("run", "--", f"echo before; printf half; {until_exists('go')}; echo ' a line'; seq 3")
    assert run.stdout.readline() == "before\n"
    site.kill()
    (site.cwd / "go").touch()
    site.start()
    assert (run.stdout.read(), run.wait()) == ("half a line\n1\n2\n3\n", 0)


@pytest.mark.slow
def test_jobs_run_exactly_once_while_the_server_is_killed_again_and_again(own_site):
    site, chance, jobs = own_site, random.Random(7), []
    for _ in range(6):
        site.start("--cpus=4")
        command = f"echo $TRAINSHED_JOB_ID-$RANK >> {site.cwd}/runs"
        jobs += [site.submit(command, replicas=2) for _ in range(chance.randint(3, 10))]
        site.kill()
    site.start("--cpus=4")
    assert {(site.finish(job).status, site.finish(job).attempt) for job in jobs} == {("succeeded", 1)}
    assert sorted((site.cwd / "runs").read_text().split()) == sorted(f"{j.id}-{r}" for j in jobs for r in (0, 1))


@pytest.mark.slow
def test_twenty_threads_submit_stop_and_follow_200_jobs(own_site):
    site = own_site.start("--cpus=4", "--gpus=4")
    # A GPU that two jobs held at once would fail the second one's lock.
    command = f"exec flock -n -E 9 {site.cwd}/gpu-$CUDA_VISIBLE_DEVICES sh -c 'echo $TRAINSHED_JOB_ID; sleep 0.05'"

    def use(number):
        job = site.submit(command, resources={"gpu": 1})
        if number % 4 == 1:
            eventually(lambda: site.status(job) != "queued")
        if number % 2:
            site.client.jobs.stop(job.id)
        lines = site.lines(job, follow=True)
        holders = site.client.jobs.list(status=ACTIVE).items
        assert len({holder.replicas[0].gpus[0] for holder in holders}) == len(holders)
        return site.client.jobs.get(job.id), lines

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(use, range(200)))

    assert {job.id for job in site.client.jobs.list(limit=1000).items} == {job.id for job, _ in results}
    assert len(results) == len({job.id for job, _ in results}) == 200
    assert all((job.status, lines) == ("succeeded", [job.id]) for job, lines in results[::2])
    assert all(job.status in ("stopped", "succeeded") and job.exit_code != 9 for job, _ in results[1::2])
    assert site.run("true", resources={"gpu": 4}).status == "succeeded"
    assert site.home.server_log.read_text() == ""
