"""The variables by which a job carries on from an earlier attempt. See agent/shipped/trainer_hook.py."""

import json
from pathlib import Path, PurePosixPath

from trainshed.agent.shipped.trainer_hook import FOLDERS_VARIABLE, FROM_VARIABLE, INTERVAL_VARIABLE
from trainshed.launch.model import LaunchContext
from trainshed.launch.modelarts import code_folder
from trainshed.launch.paths import seen
from trainshed.scheduler.model import Slot
from trainshed.spec.locations import lies_in, parse_location
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec


def resume_environment(spec: TrainingSpec | FinetuneSpec, context: LaunchContext) -> dict[str, str]:
    env = {}
    if (checkpoint := context.inputs.resume_from) is not None:
        env[FROM_VARIABLE] = str(seen(context, checkpoint) if isinstance(checkpoint, Path) else checkpoint)
    if spec.checkpoint_interval is not None:
        env[INTERVAL_VARIABLE] = str(spec.checkpoint_interval.total_seconds())
    return env


def auto_resume_environment(spec: TrainingSpec, context: LaunchContext, slot: Slot) -> dict[str, str]:
    if spec.resume is None:
        return {}
    folder, inputs = context.folder, context.inputs
    own = (folder.work, folder.output, *folder.named_outputs(spec.outputs).values(), *filter(None, [inputs.user_home]))
    kept = [*(seen(context, path) for path in own), code_folder(spec, context), *(each.path for each in spec.mounts)]
    lost = (folder.scratch(context.attempt, slot.replica), folder.inputs)
    folders = {
        "kept": list(map(str, kept)) + ["/"] * (inputs.image is None and not inputs.confined),
        "lost": [str(seen(context, path)) for path in lost],
        "earlier": _earlier_outputs(spec, context),
    }
    return {FOLDERS_VARIABLE: json.dumps(folders)}


def _earlier_outputs(spec: TrainingSpec, context: LaunchContext) -> dict[str, str]:
    """For each folder of an output that is an input too, that input."""
    found = {}
    for name, copy in context.folder.named_inputs(spec.inputs).items():
        if (address := spec.inputs[name].path) is None:
            continue
        for output, written in context.folder.named_outputs(spec.outputs).items():
            inner, outer = parse_location(address), parse_location(spec.outputs[output].path)
            if inner.root == outer.root and lies_in(inner.path, outer.path):
                below = PurePosixPath(inner.path).relative_to(outer.path)
                found[str(seen(context, written / below))] = str(seen(context, copy))
    return found
