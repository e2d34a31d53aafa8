"""Queues, pools, flavors and policies: setting them up, and what they do to a submission."""

import pytest

from tests.harness import Site, eventually
from trainshed.spec.errors import Conflict, InvalidInput

JOB = {"kind": "training", "command": "true"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, program):
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("catalog")).start("--cpus=4", "--gpus=2", "--memory=8Gi")
    yield site
    site.close()


def check(user, **fields):
    return user.client.jobs.check(JOB | fields)


def test_a_queue_can_be_edited_and_null_restores_a_default(site):
    queues = site.client.queues
    queues.create("edited", weight=3, max_memory="4Gi", tenants=["default"])
    changed = queues.update("edited", max_gpu=1, max_memory=None, reclaim=False)
    assert (changed.weight, changed.max_gpu, changed.max_memory, changed.reclaim) == (3, 1, None, False)
    with pytest.raises(Conflict, match="queue update"):
        queues.create("edited")
    for changes, words in [
        ({"weight": 0}, "The least is 1"),
        ({"wieght": 1}, "Did you mean 'weight'"),
        ({"tenants": ["nobody"]}, "no tenant 'nobody'"),
        ({"pool": "nowhere"}, "no pool 'nowhere'"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            queues.update("edited", **changes)
    assert queues.delete("edited") == changed


def test_a_tenants_jobs_go_to_its_own_queue_and_it_sees_no_other_tenants_name(site):
    first, second, third = (site.colleague() for _ in range(3))
    site.client.queues.create("both", tenants=[first.tenant, second.tenant])
    assert [check(user).spec["queue"] for user in (first, third, site)] == ["both", "default", "default"]
    assert first.client.queues.get("both").tenants == [first.tenant]
    with pytest.raises(InvalidInput, match="has no queue 'both'"):
        check(third, queue="both")


def test_a_tenant_with_a_quota_cannot_get_round_it_by_the_default_queue(site):
    user = site.colleague()
    site.client.queues.create("capped", tenants=[user.tenant], max_gpu=2, max_cpu=1)
    assert check(user, resources={"gpu": 1}).replicas[0].cpu == 0.5
    with pytest.raises(InvalidInput, match="has no queue 'default'"):
        check(user, queue="default")
    with pytest.raises(InvalidInput, match="allows 1 CPU") as refused:
        check(user, resources={"cpu": 2})
    assert "'default'" not in refused.value.message


def test_a_projects_policy_lies_over_its_tenants(site):
    user = site.colleague(role="manager")
    user.client.projects.create("small")
    site.client.queues.create("slow")
    site.client.policies.update(user.tenant, max_priority="low", max_gpu=1, max_replicas=2)
    site.client.policies.update(user.tenant, "small", queue="slow", max_cpu=1, max_memory="1Gi")

    checked = check(user, project="small", resources={"gpu": 1})
    assert (checked.spec["queue"], checked.spec["priority"], checked.replicas[0].cpu) == ("slow", "low", 1)
    assert check(user, resources={"cpu": 4}).spec["queue"] == "default"
    for fields, words in [
        ({"priority": "medium"}, "at most low priority"),
        ({"resources": {"gpu": 2}}, "allows one job 1 GPU and this job needs 2 GPUs"),
        ({"replicas": 3}, "2 replicas"),
        ({"grace_period": "30d"}, "at most 15m"),
        ({"project": "small", "replicas": 2}, "1 CPU"),
        ({"project": "small", "resources": {"memory": "2Gi"}}, "1 GiB"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            check(user, **fields)
    with pytest.raises(Conflict, match="a policy names it"):
        site.client.queues.delete("slow")
    with pytest.raises(Conflict, match="would break a policy"):
        site.client.queues.update("slow", tenants=["default"])
    assert [policy.project for policy in user.client.policies.list().items] == [None, "small"]


def test_a_flavor_sets_sizes_and_what_the_node_must_be(site):
    site.client.flavors.create("big", cpu=2, memory="1Gi", gpu=1)
    (replica,) = check(site, flavor="big").replicas
    assert (replica.cpu, replica.memory_bytes, replica.gpus) == (2, 2**30, [0])
    for changes, words in [
        ({"architecture": "riscv128"}, "riscv128"),
        ({"architecture": None, "scratch": "999Ti"}, "999"),
    ]:
        site.client.flavors.update("big", **changes)
        with pytest.raises(InvalidInput, match=words):
            check(site, flavor="big")


def test_a_dedicated_pool_takes_only_its_tenants_jobs(site):
    insider, outsider = site.colleague(), site.colleague()
    site.client.pools.create("theirs", tenants=[insider.tenant], region="basement")
    site.client.nodes.update("local", pool="theirs")
    try:
        pool = insider.client.pools.get("theirs")
        assert (pool.region, pool.nodes, pool.total.gpu, pool.free.cpu) == ("basement", ["local"], 2, 4)
        assert check(insider, pool="theirs").replicas[0].node == "local"
        with pytest.raises(InvalidInput) as refused:
            check(outsider)
        assert "theirs" not in refused.value.message
        assert (outsider.client.whoami().nodes, len(insider.client.whoami().nodes)) == ([], 1)
        with pytest.raises(Conflict, match="it has nodes"):
            site.client.pools.delete("theirs")
    finally:
        site.client.nodes.update("local", pool="default")


def test_an_explanation_names_a_withdrawn_queue_but_not_another_tenants_job(site):
    holder, waiter = site.colleague(), site.colleague()
    site.client.queues.create("lent", tenants=[waiter.tenant], reclaim=False)
    site.client.queues.create("held", tenants=[holder.tenant], reclaim=False)
    held = holder.submit("sleep 1000", resources={"cpu": 4})
    eventually(lambda: holder.status(held) == "running")
    job = waiter.submit("true")

    told = waiter.client.jobs.explain(job.id).model_dump_json()
    assert "other tenants" in told.lower()
    assert [secret for secret in (held.id, holder.tenant, held.owner, "'held'") if secret in told] == []
    assert held.id in site.client.jobs.explain(job.id).model_dump_json()

    with pytest.raises(Conflict, match=job.id):
        site.client.queues.delete("lent")
    site.client.queues.update("lent", tenants=["default"])
    holder.finish(holder.client.jobs.stop(held.id))
    assert "'lent'" in waiter.client.jobs.explain(job.id).summary
    site.client.queues.update("lent", tenants=[])
    assert waiter.finish(job).status == "succeeded"


def test_folders_are_checked_when_they_are_registered(site, tmp_path):
    (tmp_path / "link").symlink_to(site.home.path)
    for catalog, path, words in [
        (site.client.environments, tmp_path, "no bin/python"),
        (site.client.storages, tmp_path / "absent", "no folder"),
        (site.client.storages, tmp_path / "link", "server's home"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            catalog.create("folder", path=str(path))


def test_a_folder_cannot_be_reached_through_another(site, tmp_path):
    (tmp_path / "team" / "env" / "bin").mkdir(parents=True)
    (tmp_path / "team" / "env" / "bin" / "python").touch()
    site.client.storages.create("team", path=str(tmp_path / "team"), tenants=["default"])
    with pytest.raises(InvalidInput, match="other tenants could read it"):
        site.client.storages.create("around", path=str(tmp_path))
    with pytest.raises(InvalidInput, match="change software"):
        site.client.environments.create("inside", path=str(tmp_path / "team" / "env"))
    assert site.client.storages.create("around", path=str(tmp_path), tenants=["default"]).path == str(tmp_path)
