"""Compiles a spec as a server on a machine with four GPUs would."""

from pathlib import Path

from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.compile import compile_launch
from trainshed.launch.model import Addresses, Engine, Host, Inputs, LaunchContext
from trainshed.scheduler.demands import gang_for
from trainshed.scheduler.model import Cluster, Node, Pool, Queue, Request
from trainshed.scheduler.refusal import preview
from trainshed.spec.parse import parse_spec

NODES = [Node("box", 16_000, 2**36, (0, 1, 2, 3))]
SERVER_ENV = {"PATH": "/bin", "HF_TOKEN": "secret", "HF_HOME": "/server/hf", "https_proxy": "proxy", "PIP_X": "1"}
HOST = Host(Path("/venv/bin/python"), SERVER_ENV, Engine(Path("/e"), "cpu", Path("/e/bin/python"), {"a.py": b"1"}))


def launch(inputs=None, addresses=None, **fields):
    spec = parse_spec({"kind": "training"} | fields)
    cluster = Cluster(tuple(NODES), {"default": Pool("default")}, {"q": Queue("q")})
    placement = preview(cluster, Request("j", "t", "u", "q", 2, 1, gang_for(spec, NODES)))
    folder = JobFolder(Path("/jobs"), "j")
    addresses = addresses or Addresses("127.0.0.1", 2000, "lo", range(2001, 2001 + len(placement)))
    return compile_launch(spec, LaunchContext("j", 1, folder, placement, addresses, inputs or Inputs(), HOST))
