"""What the tests of resuming share."""

import json
import subprocess
from pathlib import Path

from trainshed.backends.local.ports import pick_ports

HERE = Path(__file__).parent
TERM, KILL = "SIGTERM", "SIGKILL"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


class Forks(subprocess.Popen):
    """See forks.py."""

    def __init__(self, python, env, script, *modules):
        env = OFFLINE | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", "CUDA_VISIBLE_DEVICES": ""} | env
        command = [python, HERE / "forks.py", HERE / script, *modules]
        super().__init__(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, cwd, arguments, env, ranks=1, **order):
        """Returns the exit code of each rank. Their output goes to the file `log`."""
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": pick_ports(1, ())[0], "GLOO_SOCKET_IFNAME": "lo"}
        meeting |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
        own = [meeting | {"RANK": rank, "LOCAL_RANK": rank} for rank in range(ranks)] if ranks > 1 else [{}]
        order |= {"cwd": str(cwd), "arguments": list(map(str, arguments))}
        order["ranks"] = [{name: str(value) for name, value in (env | each).items()} for each in own]
        print(json.dumps(order), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def steps_begun(output):
    return list(map(int, Path(output, "pacing/steps").read_text().split()))


def results(lines):
    """What train.py printed at the end of each training."""
    return [json.loads(line.partition("RESULT ")[2]) for line in lines if "RESULT " in line]
