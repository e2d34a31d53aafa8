import socket
import subprocess

import pytest

from tests.engine.jobs import Job

pytestmark = [pytest.mark.engine, pytest.mark.slow]

JOIN = """
import os, torch
from trainshed_engine.processes import from_first

first = from_first(lambda: os.environ["RANK"], {"ddp_timeout": 7200})
print(first, torch.distributed.group.WORLD._get_backend(torch.device("cpu")).options._timeout)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


def test_the_processes_share_the_first_ones_result_and_wait_for_as_long_as_asked(engine_python, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    env = Job(engine_python, tmp_path).env | meeting | {"WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen([engine_python, "-c", JOIN], env=env | {"RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        assert [rank.communicate()[0].splitlines()[-1:] for rank in ranks] == [["0 2:00:00"]] * 2
    finally:
        for rank in ranks:
            rank.kill()
