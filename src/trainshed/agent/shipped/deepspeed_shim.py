"""Keeps DeepSpeed within its replica.

    deepspeed_shim.py enter BIN COMMAND...    runs the job's command, with BIN first on the PATH
    deepspeed_shim.py launch WORDS...         is what BIN/deepspeed runs

DeepSpeed's own `deepspeed` command numbers GPUs from the machine's first, and reaches other hosts by ssh. This one
takes the same options, and starts the launcher that DeepSpeed runs on each host, with this replica's GPUs and rank.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import fcntl
import itertools
import json
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import NoReturn

#: Holds the number of processes on each replica, this one's rank, and the master's address and port.
GANG_VARIABLE = "TRAINSHED_DEEPSPEED"

_OURS_TO_SET = ("--master_addr", "--master_port", "--node_rank", "--launcher", "--launcher_args", "--ssh_port")
_PASSED_FLAGS = ("--module", "--no_python", "--no_local_rank", "--bind_cores_to_rank", "--quiet")
_PASSED_OPTIONS = ("--enable_each_rank_log", "--bind_core_list", "--log_level")


def enter(bin_folder: str, command: list[str]) -> NoReturn:
    os.environ["PATH"] = bin_folder + os.pathsep + os.environ.get("PATH", os.defpath)
    # An exported bash function, which still wins once a script has activated an environment.
    body = f'{shlex.quote(os.path.join(bin_folder, "deepspeed"))} "$@"'
    os.environ.update({"BASH_FUNC_deepspeed%%": f"() {{ {body}\n}}"})
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "torch_extensions")
    for root in (os.environ.get("TORCH_EXTENSIONS_DIR") or usual, os.environ["TRAINSHED_CACHE_DIR"]):
        with contextlib.suppress(OSError):
            os.environ["TORCH_EXTENSIONS_DIR"] = str(_claim_build_folder(Path(root)))
            break
    _become(command)


def _claim_build_folder(root: Path) -> Path:
    """A folder for compiled extensions that no other running replica uses. What earlier ones built is still in it.

    torch marks a build with a file, and waits for ever for one that a killed build left. The claim is a lock that the
    command inherits and the kernel releases, so whoever holds it knows every such mark to be stale.
    """
    for number in itertools.count():
        folder = root.absolute() / f"trainshed-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / "claim", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
    os.set_inheritable(descriptor, True)
    for mark in folder.glob("*/lock"):
        mark.unlink()
    return folder


def launch(words: list[str]) -> NoReturn:
    gang, parser = json.loads(os.environ[GANG_VARIABLE]), _parser()
    options = parser.parse_args(words)
    if options.num_nodes not in (-1, len(gang["processes"])):
        parser.error(f"--num_nodes is {options.num_nodes}, but the job has {len(gang['processes'])}. Set `replicas`")
    try:
        world = [_choose(options, count) for count in gang["processes"]]
    except ValueError as error:
        parser.error(str(error))
    # The launcher joins these into CUDA_VISIBLE_DEVICES, so "" is a process with no GPU. Others' it only counts.
    devices = [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each] or [""]
    own = world[gang["rank"]]
    if len(gang["processes"]) == 1 and not (options.include or options.exclude):
        own = own[: len(devices)]  # a script may have narrowed the variable
    if own[-1] >= len(devices):
        parser.error("CUDA_VISIBLE_DEVICES was changed, and names too few GPUs. Leave it as it is")
    hosts: dict[str, object] = {f"replica-{rank}": slots for rank, slots in enumerate(world)}
    hosts[f"replica-{gang['rank']}"] = [devices[slot] for slot in own]
    given = vars(options)
    _become(
        [
            *(_python_of_deepspeed(), "-u", "-m", "deepspeed.launcher.launch"),
            f"--world_info={base64.urlsafe_b64encode(json.dumps(hosts).encode()).decode()}",
            *(f"--node_rank={gang['rank']}", f"--master_addr={gang['address']}", f"--master_port={gang['port']}"),
            *(flag for flag in _PASSED_FLAGS if given[flag[2:]]),
            *(f"{name}={given[name[2:]]}" for name in _PASSED_OPTIONS if given[name[2:]]),
            *(options.script, *options.arguments),
        ]
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deepspeed", description="Runs on every replica of a Trainshed job.")
    parser.add_argument("--num_gpus", "--num_accelerators", type=int, default=-1, help="of each replica's own")
    parser.add_argument("--num_nodes", type=int, default=-1, help="must be the number of replicas")
    parser.add_argument("-i", "--include", default="", help="HOST:N,... counting each replica's own GPUs from 0")
    parser.add_argument("-e", "--exclude", default="", help="likewise")
    for names in (("-H", "--hostfile"), *zip(_OURS_TO_SET)):
        parser.add_argument(*names, help="ignored")
    for flag in ("--no_ssh", "--no_ssh_check", "--force_multi", "--save_pid"):
        parser.add_argument(flag, action="store_true", help="ignored")
    for flag in _PASSED_FLAGS:
        parser.add_argument(flag, action="store_true")
    for name in _PASSED_OPTIONS:
        parser.add_argument(name)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def _choose(options: argparse.Namespace, count: int) -> list[int]:
    """Which of a replica's `count` GPUs to use."""
    included, excluded = _slots(options.include), _slots(options.exclude)
    wanted = included or set(range(options.num_gpus if options.num_gpus > 0 else count))
    if max(wanted) >= count:
        raise ValueError(
            f"it asks for GPU {max(wanted)}, counting from 0, but a replica of this job runs only {count} "
            f"process{'es' * (count > 1)}. Raise `resources.gpu`, or leave out --num_gpus and --include"
        )
    if not wanted - excluded:
        raise ValueError("--exclude leaves a replica no GPU")
    return sorted(wanted - excluded)


def _slots(selection: str) -> set[int]:
    choices = {host.partition(":")[2] for host in selection.split("@")}
    if len(choices) > 1:
        raise ValueError(f"{selection} chooses differently on each host. Give the job's `roles` their own `resources`")
    return {int(slot) for slot in choices.pop().split(",") if slot}


def _python_of_deepspeed() -> str:
    """A script may have activated another environment since the job began."""
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError), open(os.path.join(folder, "deepspeed"), "rb") as script:
            interpreter = os.fsdecode(script.readline(4096)[2:].strip())
            if "python" in os.path.basename(interpreter) and os.access(interpreter, os.X_OK):
                return interpreter
    return sys.executable


def _become(command: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"Cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    if sys.argv[1] == "enter":
        enter(sys.argv[2], sys.argv[3:])
    launch(sys.argv[2:])
