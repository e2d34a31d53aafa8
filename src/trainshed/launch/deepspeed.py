"""DeepSpeed: the `deepspeed` command runs on every replica, as torchrun does. See agent/shipped/deepspeed_shim.py."""

import json
from dataclasses import replace

from trainshed.agent.shipped.deepspeed_shim import GANG_VARIABLE
from trainshed.launch.model import Command, LaunchContext
from trainshed.launch.programs import executable, generated_path, program_argv, source
from trainshed.launch.wiring import Wiring, address, gloo_environment, processes

_SHIM = "deepspeed_shim.py"


def with_deepspeed(context: LaunchContext, wiring: Wiring) -> Wiring:
    shim = program_argv(context, _SHIM)
    gang = {
        "processes": list(map(processes, context.placement)),
        "address": address(context, 0),
        "port": context.addresses.master_port,
    }
    commands = [
        Command(
            (*shim, "enter", generated_path(context, "bin"), *command.argv),
            {**command.env, **gloo_environment(context), GANG_VARIABLE: json.dumps(gang | {"rank": rank})},
        )
        for rank, command in enumerate(wiring.commands)
    ]
    launcher = executable(*shim, "launch")
    files = {**wiring.files, **source(_SHIM), "bin/deepspeed": launcher, "bin/ds": launcher}
    return replace(wiring, commands=commands, files=files, per_gpu=True)
