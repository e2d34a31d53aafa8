"""Run by the engine's Python. It imports the libraries once, and forks a process to fail in each way.

Each one's output and exit code go to the folder that it is given. /dev/shm, and small/ in that folder, must be small.
"""

import datetime
import os
import socket
import sys
import time

import torch
from torch import distributed
from transformers import AutoConfig

FOLDER = sys.argv[1]


def join(name, rank, seconds):
    store = distributed.FileStore(f"{FOLDER}/{name}.store", 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    return distributed.new_group(timeout=datetime.timedelta(seconds=seconds))


def with_peer(name, seconds, then):
    """The peer lives until this process ends."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.close(writer)
        join(name, 1, 100)
        then(reader)
        os._exit(0)
    distributed.all_reduce(torch.ones(1), group=join(name, 0, seconds))


def collective_timeout():
    with_peer("timeout", 3, lambda reader: os.read(reader, 1))


def lost_peer():
    with_peer("lost", 100, lambda _: time.sleep(0.5))


def port_in_use():
    taken = socket.create_server(("127.0.0.1", 0))
    distributed.TCPStore("127.0.0.1", taken.getsockname()[1], 1, is_master=True)


def rendezvous_timeout():
    distributed.TCPStore("127.0.0.1", 0, 2, is_master=True, timeout=datetime.timedelta(seconds=1))


def disk_full():
    torch.save(torch.ones(2**20), f"{FOLDER}/small/model.pt")


def shared_memory_full():
    list(torch.utils.data.DataLoader(torch.ones(2, 2**20), num_workers=1, timeout=60))


def out_of_memory():
    torch.ones(2**50)


def gpu_unavailable():
    torch.ones(1).cuda()


def nan_loss():
    with torch.autograd.set_detect_anomaly(True):
        (torch.zeros(1, requires_grad=True).sqrt() * 0).backward()


def model_gated():
    AutoConfig.from_pretrained("someone/gated")


def model_not_found():
    AutoConfig.from_pretrained("someone/unknown")


children = {}
for name in sys.argv[2:]:
    if (pid := os.fork()) == 0:
        os.dup2(os.open(f"{FOLDER}/{name}.log", os.O_WRONLY | os.O_CREAT), 2)
        globals()[name]()
        sys.exit(0)
    children[pid] = name
for pid, name in children.items():
    with open(f"{FOLDER}/{name}.code", "w") as file:
        file.write(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
