import subprocess

import pytest


@pytest.mark.containers
def test_the_test_image_is_pulled_and_runs(podman, registry, image_address):
    subprocess.run([podman, "pull", "--tls-verify=false", "--creds", ":".join(registry.credentials), image_address])
    argv = [podman, "run", "--rm", "--network=host", image_address, "python", "-c", "import ssl; print(1)"]
    assert subprocess.check_output(argv) == b"1\n"
