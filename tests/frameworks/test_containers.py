"""The same jobs in containers. The image has bash, Python and Open MPI; the frameworks are mounted into it."""

import pytest

from tests.frameworks.environment import frameworks_root
from tests.frameworks.examples import check_example_trains
from tests.frameworks.image import frameworks_image
from tests.frameworks.modelarts import REPORT, check_reports
from trainshed.client.draft import Draft

pytestmark = [pytest.mark.containers, pytest.mark.engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def image_name(podman, _common_site, build_image, program):
    archive = frameworks_image(build_image, program)
    return _common_site.client.images.add("frameworks", archive=archive.path, platform=True).name


@pytest.fixture(scope="module")
def mounts(_common_site):
    root = str(frameworks_root())
    return [{"storage": _common_site.client.storages.create("frameworks", path=root).name, "path": root}]


@pytest.mark.parametrize("example", ["mpi", "deepspeed"])
def test_two_containers_train_one_model(site, image_name, mounts, example):
    check_example_trains(site.colleague(), example, {"image": image_name, "mounts": mounts})


def test_a_modelarts_script_finds_its_paths_and_its_peer(site, image_name):
    (code := site.cwd / "demo-code" / "tools").mkdir(parents=True)
    (code / "report.py").write_text(REPORT)
    (file := code.parent / "job.yaml").write_text(
        f"kind: training\nimage: {image_name}\nuser: 1000:100\nreplicas: 2\nboot_file: tools/report.py\n"
    )
    job = site.finish(site.client.jobs.create(Draft.from_file(file)))
    for report in check_reports(site, job, job_dir="/home/ma-user/modelarts/user-job-dir"):
        assert report["env"]["MA_MOUNT_PATH"] == "/home/ma-user/modelarts"


def test_run_works_in_the_current_folder_in_a_container_too(site, image_name):
    (site.cwd / "given").write_text("here")
    site.cli("run", "--image", image_name, "--", "cp", "given", "made")
    assert (site.cwd / "made").read_text() == "here"
