"""A server under conda's Python, which is built for an old C library and so lacks some of the calls in `os`."""

import os
import subprocess
import sys
import sysconfig

import pytest

from tests.harness import FETCHED, Site

pytestmark = pytest.mark.slow

#: In the tests' own version so that it can load their packages.
CONDA_PYTHON = FETCHED / f"conda-{sys.version_info.major}.{sys.version_info.minor}" / "bin" / "python"


@pytest.fixture
def site(tmp_path, program):
    program("bwrap")
    subprocess.run([program(str(CONDA_PYTHON)), "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = (tmp_path / "venv").glob("lib/python3.[0-9][0-9]/site-packages")
    (packages / "tests.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    site = Site(tmp_path / "own", command=[os.fspath(tmp_path / "venv/bin/python"), "-m", "trainshed"])
    yield site.start()
    site.close()


def test_a_confined_job_gets_its_secret_and_its_input(site, tmp_path):
    (tmp_path / "storage/rows").mkdir(parents=True)
    (tmp_path / "storage/rows/a.txt").write_text("a row\n")
    member = site.colleague()
    site.client.storages.create("corpus", path=str(tmp_path / "storage"), tenants=[member.tenant])
    member.client.secrets.set("key", "twelve chars")
    script = "import os, sys; print(len(os.environ['KEY']), open(sys.argv[1].partition('=')[2] + '/a.txt').read())"
    job = member.run(["python", "-c", script], secrets={"KEY": "key"}, inputs={"data": "storage://corpus/rows"})
    assert (job.status, member.lines(job)[0]) == ("succeeded", "12 a row")
