"""MPI: the launcher runs the command, and workers run an agent in place of sshd. See agent/shipped/mpi_agent.py."""

import json
import re

from trainshed.launch.model import Command, LaunchContext
from trainshed.launch.programs import executable, generated_path, program_argv, source
from trainshed.launch.wiring import Wiring, address, gloo_environment, processes, short_name
from trainshed.spec.training import TrainingSpec

_AGENT, _CONFIG, _REMOTE_SHELL = "mpi_agent.py", "mpi/agent.json", "trainshed-rsh"
_HOSTFILE, _MPICH_HOSTFILE = "mpi/hostfile", "mpi/hostfile.mpich"


def wire_mpi(spec: TrainingSpec, context: LaunchContext, argv: tuple[str, ...]) -> Wiring:
    placement, agent = context.placement, (*program_argv(context, _AGENT), generated_path(context, _CONFIG))
    ranks = range(int(spec.has_idle_launcher), len(placement))
    slots = {short_name(context, rank) if rank else "localhost": processes(placement[rank]) for rank in ranks}
    files = {
        **source(_AGENT),
        _CONFIG: json.dumps(_agent_config(context)).encode(),
        _HOSTFILE: "".join(f"{host} slots={count}\n" for host, count in slots.items()).encode(),
        _MPICH_HOSTFILE: "".join(f"{host}:{count}\n" for host, count in slots.items()).encode(),
        f"mpi/{_REMOTE_SHELL}": executable(*agent, "call"),
    }
    argvs = [argv, *((*agent, "serve", short_name(context, rank)) for rank in range(1, len(placement)))]
    remote_shell = generated_path(context, f"mpi/{_REMOTE_SHELL}")
    if re.search(r"\s", remote_shell):  # Open MPI would split it
        argvs = [("bash", "-c", 'PATH="$PATH:$0"; exec "$@"', generated_path(context, "mpi"), *each) for each in argvs]
        remote_shell = _REMOTE_SHELL
    # No RANK or WORLD_SIZE: libraries that find them do not ask MPI.
    env = _settings(context, remote_shell) | {
        "MASTER_ADDR": address(context, ranks[0]),
        "MASTER_PORT": str(context.addresses.master_port),
        "TRAINSHED_HOSTFILE": generated_path(context, _HOSTFILE),
        **gloo_environment(context),
    }
    return Wiring([Command(each, env) for each in argvs], files, per_gpu=True)


def _agent_config(context: LaunchContext) -> dict[str, object]:
    hosts = {
        short_name(context, rank): {"replica": slot.replica, "address": address(context, rank), "port": port}
        for rank, (slot, port) in enumerate(zip(context.placement, context.addresses.ports, strict=True))
        if rank
    }
    listen = context.addresses.master_host or ""
    return {"secret": context.secret, "listen": listen, "launcher": short_name(context, 0), "hosts": hosts}


def _settings(context: LaunchContext, remote_shell: str) -> dict[str, str]:
    hostfile, interface = generated_path(context, _HOSTFILE), context.addresses.interface
    open_mpi = {
        "plm_rsh_agent": remote_shell,
        "plm_rsh_no_tree_spawn": "1",
        "orte_default_hostfile": hostfile,
        # Or its daemon detaches from the agent.
        "orte_leave_session_attached": "1",
        # Each replica would bind its ranks to the machine's first cores.
        "hwloc_base_binding_policy": "none",
        "rmaps_base_oversubscribe": "1",
    }
    if interface:
        open_mpi |= {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": interface, "oob_tcp_if_include": interface}
        # A name that resolves to this machine would be taken for the launcher's own, and its ranks be run there.
        open_mpi["if_base_do_not_resolve"] = "1"
        # Open MPI 5's hierarchical collectives hang where several of its daemons share a machine.
        open_mpi["coll"] = "^han"
    return {f"OMPI_MCA_{name}": value for name, value in open_mpi.items()} | {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # Open MPI 5.
        "PRTE_MCA_plm_ssh_agent": remote_shell,
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        "PRTE_MCA_prte_default_hostfile": hostfile,
        "PRTE_MCA_prte_leave_session_attached": "1",
        # MPICH.
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": remote_shell,
        "HYDRA_HOST_FILE": generated_path(context, _MPICH_HOSTFILE),
        # Or every rank gets the launcher's variables, and with them its GPUs.
        "HYDRA_ENV": "none",
    }
