"""What fine-tunes and evaluations share: a module of the engine, run in the engine's environment or in an image."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainshed.launch.confinement import replica_confinement
from trainshed.launch.environment import CERTIFICATE_VARIABLES, PROXY_VARIABLES, replica_environment
from trainshed.launch.model import Command, Confinement, Launch, LaunchContext, ReplicaLaunch, Weights
from trainshed.launch.paths import seen
from trainshed.launch.wiring import rank_environment
from trainshed.scheduler.model import Slot
from trainshed.spec.tuning import EngineJobSpec

SEED = 42

_PACKAGE = "trainshed_engine"
# A script's folder is on the path, so an image's own PYTHONPATH can stay as it is.
_START = "import runpy\n\nrunpy.run_module({module!r}, run_name='__main__', alter_sys=True)\n"
#: How a machine reaches a model hub. A token is not among them: a job gets one only through its own `env`.
NETWORK_VARIABLES = frozenset(
    {"HF_HOME", "HF_ENDPOINT", "MODELSCOPE_CACHE", "MODELSCOPE_ENDPOINT", *CERTIFICATE_VARIABLES} | set(PROXY_VARIABLES)
)


def launch_engine(spec: EngineJobSpec, context: LaunchContext, module: str, config: Mapping[str, Any]) -> Launch:
    # The engine has its own environment, whichever one the job's project gives to other jobs.
    context = replace(context, inputs=replace(context.inputs, environment=None))
    generated = seen(context, context.folder.generated(context.attempt))
    python = "python3" if context.inputs.image else str(context.host.engine.python)
    argv = (python, str(generated / "start.py"), str(generated / "config.json"))
    cwd, network, setup = seen(context, context.folder.work), _network(spec, context), _setup(context)
    replicas = []
    for rank, slot in enumerate(context.placement):
        processes = max(len(slot.gpus), 1) if module == "finetune" else 1
        ranks = rank_environment(context, rank) if processes * len(context.placement) > 1 else {}
        env = replica_environment(spec, context, slot, network | ranks, processes)
        replicas.append(ReplicaLaunch(slot, Command(argv, env), cwd, setup, _confinement(context, slot)))
    files = {f"{_PACKAGE}/{name}": source for name, source in context.host.engine.sources.items()}
    files["start.py"] = _START.format(module=f"{_PACKAGE}.{module}").encode()
    files["config.json"] = json.dumps(config).encode()
    return Launch(tuple(replicas), spec.grace_period.total_seconds(), files)


def common_config(spec: EngineJobSpec, context: LaunchContext) -> dict[str, Any]:
    slot = context.placement[0]
    local_processes = max(len(slot.gpus), 1)
    return {
        "output_dir": path_for(context, context.folder.output),
        "seed": SEED,
        "trust_remote_code": spec.runs_model_code,
        "resources": {
            "processes": local_processes * len(context.placement),
            "local_processes": local_processes,
            "gpus": len(slot.gpus),
            "gpu_memory_percent": slot.gpu_memory_percent,
            "memory_bytes": slot.memory_bytes,
            "threads": max(slot.millicpus // 1000 // local_processes, 1),
            "own_threads": "OMP_NUM_THREADS" in spec.env,
        },
    }


def weights_of(context: LaunchContext, reference: str) -> Weights:
    """Of a model that the spec names itself."""
    return context.inputs.models.get(reference) or Weights(reference)


def source_for(context: LaunchContext, weights: Weights) -> dict[str, Any]:
    known = {name: getattr(weights, name) for name in ("revision", "fingerprint", "quantization_bit", "is_reward")}
    return {
        "base": path_for(context, weights.base) if isinstance(weights.base, Path) else weights.base,
        "adapter": path_for(context, weights.adapter),
        "record": path_for(context, weights.record),
    } | {name: value for name, value in known.items() if value}


def path_for(context: LaunchContext, path: Path | None) -> str | None:
    return str(seen(context, path)) if path else None


def _setup(context: LaunchContext) -> Command | None:
    if context.inputs.image:
        return None
    host, engine = context.host, context.host.engine
    build = ("-m", f"{_PACKAGE}.environment", "--root", str(engine.root), "--accelerator", engine.accelerator)
    # The environment is shared by all jobs, so it is built with the server's settings and none of the job's.
    env = {**host.env, "PYTHONPATH": str(context.folder.generated(context.attempt))}
    return Command((str(host.python), "-P", *build), env)


def _network(spec: EngineJobSpec, context: LaunchContext) -> dict[str, str]:
    inputs = context.inputs
    env = {name: v for name, v in context.host.env.items() if name in NETWORK_VARIABLES or name.startswith("HF_HUB_")}
    if inputs.user_home is not None or inputs.confined or inputs.image:
        # The server's cache holds its token, and the private models that it fetched. The default is under HOME.
        env = {name: v for name, v in env.items() if name != "HF_HOME" and not name.endswith(("_CACHE", "_TOKEN"))}
    if not inputs.image:
        return {name: value for name, value in env.items() if name not in spec.submitter_env}
    env |= {name: str(seen(context, path)) for name, path in _certificates(context).items()}
    # An image's own HOME is lost with its container, and a model is to be downloaded once.
    cache = seen(context, (inputs.user_home or context.folder.work) / ".cache")
    return env | {"HF_HOME": str(cache / "huggingface"), "MODELSCOPE_CACHE": str(cache / "modelscope")}


def _certificates(context: LaunchContext) -> dict[str, Path]:
    paths = {name: Path(context.host.env.get(name, "")) for name in CERTIFICATE_VARIABLES}
    return {name: path for name, path in paths.items() if path.is_absolute()}


def _confinement(context: LaunchContext, slot: Slot) -> Confinement | None:
    if (confinement := replica_confinement(context, slot)) is None:
        return None
    inputs, certificates = context.inputs, tuple(_certificates(context).values())
    # Whole outputs, not the adapters in them, which a fine-tune could have replaced with links.
    earlier = (folder.output for tuned in (inputs.tuned, inputs.reward_model) if tuned for folder in tuned.lineage)
    readable = [context.folder.generated(context.attempt), inputs.dataset, inputs.evaluation_dataset, *earlier]
    readable += inputs.predictions.values()
    starts = (tuned.start for tuned in (inputs.tuned, inputs.reward_model) if tuned)
    results = (tuned.result for tuned in (inputs.tuned, inputs.reward_model) if tuned)
    readable += [folder for weights in (*inputs.models.values(), *starts, *results) for folder in weights.folders]
    if inputs.image:
        readable += [path for path in certificates if path.exists()]
    return replace(
        confinement,
        readable=(*confinement.readable, *dict.fromkeys(filter(None, readable))),
        interpreters=(context.host.engine.python,),
        certificates=certificates,
    )
