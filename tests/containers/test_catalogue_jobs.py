"""Members' jobs in images of the catalogue, and from addresses."""

import shutil

import pytest

from trainshed.spec.errors import InvalidInput

pytestmark = pytest.mark.containers

WHICH = "cat /which"


@pytest.fixture
def box(own_site, podman, registry, tmp_path):
    """Its bubblewrap does not work, which a job in a container does not need."""
    (tmp_path / "bwrap").symlink_to(shutil.which("false"))
    own_site.env["PATH"] = f"{tmp_path}:{own_site.env['PATH']}"
    own_site.start()
    own_site.client.registries.create("main", address=f"{registry.host}/offered", insecure=True, default=True)
    return own_site


def printed(user, job):
    assert job.status == "succeeded", job.message
    return user.lines(job)


def test_a_base_image_runs_as_it_was_synced_and_only_where_it_fits(box, registry, build_image):
    registry.push(build_image({"/which": b"synced\n"}), "offered/torch", "2")
    box.client.secrets.set("login", ":".join(registry.credentials))
    box.client.images.sync("main", registry_secret="login", repositories=["torch"], scenarios=["training"])
    box.client.images.update("torch", framework="pytorch")
    registry.push(build_image({"/which": b"moved\n"}), "offered/torch", "2")

    member = box.colleague()
    job = member.run(WHICH, image="torch", framework="deepspeed")
    assert (job.spec["image"], printed(member, job)) == ("torch:2", ["synced"])
    with pytest.raises(InvalidInput, match="torch:2 is for pytorch, and this job is for tensorflow"):
        member.submit(WHICH, image="torch", framework="tensorflow")
    with pytest.raises(InvalidInput, match="Its versions are: 2"):
        member.submit(WHICH, image="torch:3")


def test_an_address_needs_an_allowed_registry_and_the_members_own_credentials(box, registry, build_image):
    address = registry.push(build_image({"/which": b"private\n"}), "offered/private")
    member, stranger = box.colleague(), box.colleague()
    member.client.secrets.set("mine", ":".join(registry.credentials))
    job = member.run(WHICH, image="private:1", registry_secret="mine")
    assert (job.spec["image"], printed(member, job)) == (address, ["private"])
    assert any(address in event.message for event in member.events(job))

    for user, fields, words in [
        (stranger, {"image": address}, "wants credentials"),
        (member, {"image": "private:2", "registry_secret": "mine"}, "has no image"),
        (member, {"image": f"{registry.host}/elsewhere/private:1"}, "not on an allowed registry"),
        (member, {"image": "localhost/private:1"}, "not on an allowed registry"),
    ]:
        with pytest.raises(InvalidInput, match=words) as caught:
            user.submit(WHICH, **fields)
        assert caught.value.field == "image"


def test_an_archive_runs_for_others_while_it_is_shared(box, build_image):
    owner, other = box.colleague(), box.colleague()
    archive = build_image({"/which": b"saved\n"}).path
    image = owner.client.images.add("saved", version="1", archive=archive, share="all").reference
    assert printed(other, other.run(WHICH, image=image)) == ["saved"]

    box.client.nodes.update("local", cordoned=True)
    waiting = other.submit(WHICH, image=image)
    owner.client.images.update("saved", share="tenant")
    box.client.nodes.update("local", cordoned=False)
    ended = other.finish(waiting)
    assert (ended.end_reason, f"the catalogue has no {image!r}" in ended.message) == ("start_failed", True)
