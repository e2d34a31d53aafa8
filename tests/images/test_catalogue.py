"""The catalogue itself. Jobs that use it are in tests/containers."""

import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.containers.images import layer, write_archive
from tests.containers.registry import Registry
from tests.harness import Site
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable


@pytest.fixture(scope="module")
def world(tmp_path_factory, program):
    program("docker-registry"), program("htpasswd")
    folder = tmp_path_factory.mktemp("catalogue")
    with closing(Registry(folder)) as registry, closing(Site(folder).start()) as site:

        def push(name, tag, content=b"text"):
            return registry.push(write_archive(folder / "pushed.tar", [layer({"/a": content})]), name, tag)

        site.client.registries.create("base", address=f"{registry.host}/base", insecure=True, default=True)
        site.client.secrets.set("login", ":".join(registry.credentials))
        yield SimpleNamespace(site=site, images=site.client.images, registry=registry, push=push, folder=folder)


def references(page):
    return [image.reference for image in page.items]


def test_a_sync_follows_the_registry_and_keeps_the_administrators_tags(world):
    for name, tag in [("base/torch", "2.9"), ("base/torch", "2.10"), ("base/tf/gpu", "2"), ("other/x", "1")]:
        world.push(name, tag)
    first = world.site.json("image", "sync", "base", "--registry-secret=login", "--framework=PyTorch")
    assert {"tf/gpu:2", "torch:2.9", "torch:2.10"} <= set(first["added"]) and "x:1" not in str(first)
    assert world.images.get("torch").reference == "torch:2.10"
    world.site.cli("image", "update", "tf/gpu:2", "--framework=tensorflow", "--vendor=amd", "--scenario=training")

    world.push("base/tf/gpu", "2", b"rebuilt")
    shutil.rmtree(world.folder / "data/docker/registry/v2/repositories/base/torch/_manifests/tags/2.9")
    second = world.images.sync("base", registry_secret="login")
    assert (second.added, second.updated, second.removed) == ([], ["tf/gpu:2"], ["torch:2.9"])

    images = world.site.colleague(role="viewer").client.images
    for filters, fitting in [
        ({"framework": "tensorflow"}, {"tf/gpu:2"}),
        ({"framework": "deepspeed"}, {"tf/gpu:2", "torch:2.10"}),
        ({"framework": "mpi", "vendor": "nvidia"}, {"torch:2.10"}),
        ({"scenario": "evaluation"}, {"torch:2.10"}),
    ]:
        assert set(references(images.list(**filters))) & {"tf/gpu:2", "torch:2.10"} == fitting
    offered = references(images.offered({"kind": "training", "command": "x", "framework": "pytorch"}))
    assert "torch:2.10" in offered and "tf/gpu:2" not in offered

    client = world.site.colleague().client
    client.algorithms.create("saved", {"kind": "training", "command": "x", "framework": "tensorflow"})
    assert set(references(client.images.offered({"algorithm": "saved"}))) & {"tf/gpu:2", "torch:2.10"} == {"tf/gpu:2"}

    member = client.images
    with pytest.raises(Forbidden):
        member.delete("torch:2.10")
    with pytest.raises(Conflict, match="base image"):
        member.add("torch", version="3", address="torch:2.10")


def test_a_failed_sync_changes_nothing(world):
    before = world.images.list()
    with pytest.raises(InvalidInput, match="wants credentials"):
        world.images.sync("base")
    with pytest.raises(InvalidInput, match="has no repository base/absent"):
        world.images.sync("base", registry_secret="login", repositories=["absent"])
    assert world.images.list() == before


def test_a_member_adds_an_address_within_the_allowed_registries(world):
    address, forbidden = world.push("base/mine", "1"), world.push("other/mine", "1")
    member = world.site.colleague()
    images, secrets = member.client.images, member.client.secrets
    secrets.set("right", ":".join(world.registry.credentials))
    secrets.set("wrong", "ada:guess")
    secrets.set("token", "no-user-in-it")
    for given, secret, field, words in [
        (forbidden, "right", "address", "not on an allowed registry"),
        ("mine:2", "right", "address", "has no image"),
        ("mine:1", "wrong", "address", "refused the credentials"),
        ("mine:1", "login", "registry_secret", "no secret 'login'"),
        ("mine:1", "token", "registry_secret", "not USER:PASSWORD"),
        ("Mine 1", None, "address", "not an image's address"),
    ]:
        with pytest.raises(InvalidInput, match=words) as caught:
            images.add("own", address=given, registry_secret=secret)
        assert caught.value.field == field

    added = images.add("own", version="1", address="mine:1", registry_secret="right")
    assert (added.reference, added.address) == (f"{member.tenant}::own:1", address)
    assert world.registry.credentials[1] not in world.site.database_text()
    with pytest.raises(Conflict, match="another version"):
        images.add("own", version="1", address="mine:1", registry_secret="right")
    with pytest.raises(Forbidden):
        images.add("all", address="mine:1", registry_secret="right", platform=True)


def test_a_shared_image_is_known_to_others_only_with_its_tenant(world, tmp_path):
    owner, stranger = world.site.colleague(), world.site.colleague(role="manager")
    archive = write_archive(tmp_path / "saved", [layer({"/a": b"shared"})]).path
    added = world.site.json("image", "add", "tools:1.10", archive, env=owner.env)
    owner.client.images.add("copy", archive=archive)
    reference, stored = added["reference"], world.site.home.images / f"{added['digest'][7:]}.tar"
    assert reference == f"{owner.tenant}::tools:1.10"
    with pytest.raises(NotFound):
        stranger.client.images.get(reference)

    owner.client.images.update("tools", share="all")
    assert stranger.client.images.get(reference).owner is None
    with pytest.raises(NotFound):
        stranger.client.images.get("tools:1.10")
    with pytest.raises(Forbidden):
        stranger.client.images.delete(reference)

    with pytest.raises(InvalidInput, match="Name the version"):
        owner.client.images.delete("tools")
    owner.client.images.delete(reference)
    assert stored.exists()
    owner.client.images.delete("copy:latest")
    assert not stored.exists()


def test_a_registry_is_checked_when_it_is_named(world):
    registries = world.site.client.registries
    with pytest.raises(InvalidInput, match="starts with a scheme"):
        registries.create("bad", address=f"http://{world.registry.host}")
    with pytest.raises(InvalidInput, match="update base --no-default"):
        registries.create("bad", address=world.registry.host, default=True)
    world.site.cli("registry", "create", "strict", "--address", f"{world.registry.host}/strict")
    assert "strict" in world.site.cli("registry", "list").stdout
    with pytest.raises(Unavailable, match="sets `insecure`"):
        world.images.sync("strict")
