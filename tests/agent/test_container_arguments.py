"""What is asked of podman and Docker, for the cases that this machine cannot run."""

import tomllib

import pytest

from tests.harness import ROOT
from trainshed.agent.container.arguments import Ids, create_arguments, gpu_arguments, user_arguments
from trainshed.agent.container.plan import Container, Engine
from trainshed.agent.container.pull_errors import advice_for, is_transient
from trainshed.agent.container.starting import INIT_MODULES

PODMAN, DOCKER = Engine("podman", is_podman=True), Engine("docker", is_podman=False)


def test_a_container_gets_exactly_its_cards_whatever_its_image_asks_for():
    none = "--env=NVIDIA_VISIBLE_DEVICES=void"
    assert gpu_arguments(PODMAN, [2, 3]) == [none, "--device=nvidia.com/gpu=2", "--device=nvidia.com/gpu=3"]
    assert gpu_arguments(DOCKER, [2, 3]) == ["--env=NVIDIA_VISIBLE_DEVICES=2,3", '--gpus="device=2,3"']
    assert gpu_arguments(PODMAN, []) == gpu_arguments(DOCKER, []) == [none]


@pytest.mark.parametrize(("uid", "gid"), [(1, 0), (1000, 100), (999_999_999, 1)])
def test_under_root_the_jobs_user_is_mapped_to_root_and_no_two_ids_meet(uid, gid):
    arguments = user_arguments(PODMAN, Ids(uid, gid), Ids(0, 0))
    for option, own in (("--uidmap=", uid), ("--gidmap=", gid)):
        ranges = [tuple(map(int, each.removeprefix(option).split(":"))) for each in arguments if option in each]
        assert (own, 0, 1) in ranges
        for side in (0, 1):
            spans = sorted((each[side], each[side] + each[2]) for each in ranges)
            assert [start for start, _ in spans] == [0] + [end for _, end in spans[:-1]]


def test_without_root_the_servers_user_takes_the_jobs_place():
    rootless = Engine("podman", is_podman=True, rootless=True)
    assert "--userns=keep-id:uid=1000,gid=100" in user_arguments(rootless, Ids(1000, 100), Ids(990, 990))
    assert "--userns=host" in user_arguments(rootless, Ids(0, 0), Ids(990, 990))


def test_a_limit_that_the_engine_cannot_enforce_is_not_asked_for():
    def limits(engine):
        container = Container(engine, "name", "address", millicpus=1500, memory_bytes=2**30)
        arguments = create_arguments(container, "id", Ids(0, 0), Ids(0, 0), [], "marker")
        return [each for each in arguments if each.startswith(("--cpus", "--memory"))]

    assert limits(DOCKER) == ["--cpus=1.5", f"--memory={2**30}", f"--memory-swap={2**30}"]
    assert limits(Engine("podman", is_podman=True, limits_memory=False, limits_cpu=False)) == []


@pytest.mark.parametrize(
    ("complaint", "transient", "advice"),
    [
        ("received unexpected HTTP status: 503 Service Unavailable", True, "registry is up"),
        ("toomanyrequests: You have reached your pull rate limit", True, "registry is up"),
        ("dial tcp: lookup registry.example: no such host", False, "host name"),
        ("reading manifest 1 in host:5000/team/timeout: manifest unknown", False, "name and version"),
        ("pull access denied for x, repository does not exist or may require 'docker login'", False, "registry_secret"),
        ("x509: certificate signed by unknown authority", False, "insecure-registries"),
        ("no matching manifest for linux/arm64 in the manifest list entries", False, "processor"),
        ("write /var/tmp/storage1/1: no space left on device", False, "make room"),
    ],
)
def test_a_complaint_about_a_pull_is_understood(complaint, transient, advice):
    assert is_transient(complaint) == transient
    assert advice in advice_for(complaint, DOCKER, has_credentials=False)


def test_the_linter_holds_every_module_of_the_init_to_the_oldest_python():
    versions = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    names = ",".join(name.removesuffix(".py") for name in INIT_MODULES)
    assert versions[f"src/trainshed/agent/{{{names}}}.py"] == "py38"
