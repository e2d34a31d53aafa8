"""A container through a real server."""

import pytest

from tests.harness import eventually, until_exists

pytestmark = [pytest.mark.containers, pytest.mark.slow]


def test_a_container_outlives_the_server_and_still_has_a_shell(own_site, podman, image_archive):
    site = own_site.start()
    site.client.images.add("python", archive=image_archive.path)
    job = site.submit(f"echo once; {until_exists('go')}; exit 3", image="python")
    eventually(lambda: site.status(job) == "running")
    site.kill()
    site.start()
    assert (
        site.cli("job", "shell", job.id, "--", "bash", "-c", "pwd").stdout == "/home/ma-user/modelarts/user-job-dir\n"
    )
    site.client.shells.open(job.id, ["touch", "go"])
    assert (site.finish(job).exit_code, site.finish(job).attempt, site.lines(job)) == (3, 1, ["once"])
    assert any(image_archive.id in event.message for event in site.events(job))
    assert " answers at " in site.popen("doctor").communicate()[0]
