"""What a page of jobs asks for."""

import pytest

from tests.harness import eventually
from trainshed.spec.errors import InvalidInput


def test_lists_are_narrowed_and_counted_and_each_job_says_what_its_caller_may_do(site, program):
    program("bwrap")
    owner = site.colleague()
    script = 'for i in 1 2 3 4; do echo "{\\"step\\": $i, \\"loss\\": $i, \\"lr\\": 1}"; done > $TRAINSHED_METRICS_FILE'
    done, failed = owner.run(script, name="Bert 100%"), owner.run("false", name="bert_small 模型")

    def names(**wanted):
        return [job.name for job in site.client.jobs.list(tenant=owner.tenant, **wanted).items]

    assert names(search="BERT", kind="training") == names(search=done.owner) == [failed.name, done.name]
    assert names(search="%") == names(search=done.id) == [done.name]
    assert names(search="模型 _") == [failed.name]
    assert names(kind=["finetune", "evaluation"]) == []
    with pytest.raises(InvalidInput, match="finetune"):
        names(kind="finetuning")
    assert owner.client.jobs.counts() == {"succeeded": 1, "failed": 1}

    others = {role: site.colleague(role=role, tenant=owner.tenant) for role in ("viewer", "member", "manager")}
    assert {role: user.client.jobs.get(failed.id).actions for role, user in others.items()} == {
        "viewer": [],
        "member": ["resubmit"],
        "manager": ["resume", "resubmit", "release", "delete_checkpoint"],
    }
    assert owner.client.jobs.release(failed.id).actions == ["resubmit", "restore", "purge", "delete_checkpoint"]
    assert owner.client.jobs.counts() == {"succeeded": 1}
    with site.http() as http:  # a list is written without the model of a job, and must come out the same
        for job, released in ((done, False), (failed, True)):
            page = http.get("/jobs", params={"tenant": owner.tenant, "released": released})
            alone = http.get(f"/jobs/{job.id}").text
            assert page.text == f'{{"items":[{alone}],"next_cursor":null}}'

    (loss,) = owner.client.jobs.metrics(done.id, names="loss", first_step=2, last_step=3).series
    assert (loss.steps, loss.count, loss.best.step) == ([2, 3], 4, 1)
    assert owner.client.jobs.metrics(done.id, replica="worker-9").series == []


@pytest.mark.slow
def test_many_points_are_indexed_before_anyone_asks(site):
    job = site.submit("""seq 20000 | sed 's/.*/{"step": &, "loss": 1}/' > $TRAINSHED_METRICS_FILE; sleep 1000""")
    eventually(lambda: list((site.home.jobs / job.id).glob("point-indexes/1.*")))
    eventually(lambda: site.client.jobs.metrics(job.id, max_points=2).series[0].count == 20_000)
