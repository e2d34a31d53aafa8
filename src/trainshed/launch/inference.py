"""`kind: inference` -> Launch."""

import json
from dataclasses import replace

from trainshed.launch.engine import common_config, launch_engine, path_for, source_for, weights_of
from trainshed.launch.model import Launch, LaunchContext, Weights
from trainshed.launch.wiring import address
from trainshed.spec.inference import AFTER, BEFORE, InferenceSpec
from trainshed.spec.units import describe_duration

#: Among the generated files, which the job cannot change: where the server reaches it, and with which secret.
ADDRESS_FILE = "service.json"
#: In the output folder, once the models are loaded.
READY_FILE = "ready.json"


def launch_inference(spec: InferenceSpec, context: LaunchContext) -> Launch:
    tuned = context.inputs.tuned
    after = tuned.result if tuned else weights_of(context, spec.model or "")
    start = tuned.start if tuned else _without_adapter(after)
    before = weights_of(context, spec.baseline) if spec.baseline else start
    reached = {"host": address(context, 0), "port": context.addresses.master_port, "secret": context.secret}
    config = common_config(spec, context) | {
        "models": {name: source_for(context, each) for name, each in ((AFTER, after), (BEFORE, before)) if each},
        "baseline_is_start": spec.baseline is None,
        "same_template": spec.baseline is None or spec.same_template,
        # A replica with an address of its own listens on all of its interfaces.
        "listener": reached | {"host": context.addresses.master_host or ""},
        "ready_file": path_for(context, context.folder.output / READY_FILE),
        "idle_seconds": spec.idle_timeout.total_seconds(),
        "idle_time": describe_duration(spec.idle_timeout.total_seconds()),
        "hang_seconds": spec.hang_timeout.total_seconds(),
    }
    launch = launch_engine(spec, context, "serve", config)
    return replace(launch, files={**launch.files, ADDRESS_FILE: json.dumps(reached).encode()})


def _without_adapter(weights: Weights) -> Weights | None:
    return replace(weights, adapter=None) if weights.adapter else None
