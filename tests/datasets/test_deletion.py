"""`dataset delete`."""

import pytest

from trainshed.spec.errors import Conflict, Forbidden, NotFound


@pytest.fixture
def add(tmp_path):
    def add(user, name, answer, **options):
        (tmp_path / "rows.csv").write_text(f"prompt,completion\n{tmp_path.name},{answer}\n")
        return user.client.datasets.add(name, tmp_path / "rows.csv", **options)

    return add


def is_stored(site, dataset):
    return (site.home.datasets / f"{dataset.sha256}.jsonl").exists()


def test_deleted_records_are_gone_and_their_version_is_never_used_again(site, add):
    site.client.projects.create("for-datasets")
    first, second = (add(site, "doomed", answer, project="for-datasets") for answer in ("first", "confidential"))
    assert site.cli("dataset", "delete", "doomed@2").stdout == "Deleted doomed@2.\n"
    assert (site.client.datasets.get("doomed").version, is_stored(site, second)) == (1, False)
    assert "confidential" not in site.database_text()
    with pytest.raises(NotFound, match="no version 2"):
        site.client.datasets.get("doomed@2")

    site.client.datasets.delete("doomed")
    assert not is_stored(site, first)
    assert "doomed" not in {dataset.name for dataset in site.client.datasets.list().items}
    site.client.projects.delete("for-datasets")
    assert add(site, "doomed", "first").version == 3
    assert b"first" in b"".join(site.client.datasets.export("doomed"))


def test_only_its_owners_delete_it_and_an_equal_dataset_keeps_its_records(site, add):
    owner, stranger = site.colleague(), site.colleague(role="manager")
    add(owner, "twin", "same", share="all")
    theirs = add(stranger, "twin", "same")
    for other in (stranger, site.colleague(tenant=owner.tenant)):
        with pytest.raises(Forbidden):
            other.client.datasets.delete(f"{owner.tenant}:twin")
    owner.client.datasets.delete("twin")
    assert is_stored(site, theirs)


def test_a_dataset_stays_until_the_jobs_that_use_it_have_ended(site, add):
    owner = site.colleague()
    add(site, "in-use", "own")
    add(owner, "lent", "shared", share="all")
    inputs = {"a": "in-use", "b": f"{owner.tenant}:lent"}
    job = site.submit("sleep 1000", inputs={k: {"dataset": name, "pass_as": "variable"} for k, name in inputs.items()})
    with pytest.raises(Conflict, match=f"Job {job.id} uses in-use@1"):
        site.client.datasets.delete("in-use")
    with pytest.raises(Conflict, match="Another tenant's job uses lent@1"):
        owner.client.datasets.delete("lent")
    site.stop_jobs()
    site.client.datasets.delete("in-use")
    assert "no dataset 'in-use'" in site.cli("job", "resume", job.id, code=2).stderr
