"""What fine-tunes and evaluations share: a module of the engine, run in the engine's environment."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainshed.launch.confinement import replica_confinement
from trainshed.launch.environment import replica_environment
from trainshed.launch.model import Command, Confinement, Launch, LaunchContext, ReplicaLaunch
from trainshed.scheduler.model import Slot
from trainshed.spec.job import BaseJobSpec

SEED = 42

_PACKAGE = "trainshed_engine"
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# How this machine reaches a model hub. A token is not among them: a job gets one only through its own `env`.
_NETWORK_VARIABLES = frozenset(
    {"HF_HOME", "HF_ENDPOINT", *_CERTIFICATE_VARIABLES}
    | {case(f"{scheme}_proxy") for scheme in ("http", "https", "all", "no") for case in (str.lower, str.upper)}
)


def launch_engine(spec: BaseJobSpec, context: LaunchContext, module: str, config: Mapping[str, Any]) -> Launch:
    # The engine has its own environment, whichever one the job's project gives to other jobs.
    context = replace(context, inputs=replace(context.inputs, environment=None))
    host, engine = context.host, context.host.engine
    generated = context.folder.generated(context.attempt)
    (slot,) = context.placement

    network = {name: value for name, value in _network(context).items() if name not in spec.submitter_env}
    path = {"PYTHONPATH": str(generated)}
    env = replica_environment(spec, context, slot, network) | path
    command = Command((str(engine.python), "-m", f"{_PACKAGE}.{module}", str(generated / "config.json")), env)

    # The environment is shared by all jobs, so it is built with the server's settings and none of the job's.
    build = ("-m", f"{_PACKAGE}.environment", "--root", str(engine.root), "--accelerator", engine.accelerator)
    setup = Command((str(host.python), "-P", *build), {**host.env, **path})

    files = {f"{_PACKAGE}/{name}": source for name, source in engine.sources.items()}
    files["config.json"] = json.dumps({**config, "output_dir": str(context.folder.output), "seed": SEED}).encode()
    replica = ReplicaLaunch(slot, command, context.folder.work, setup, _confinement(context, slot))
    return Launch((replica,), spec.grace_period.total_seconds(), files)


def _network(context: LaunchContext) -> dict[str, str]:
    env = {name: v for name, v in context.host.env.items() if name in _NETWORK_VARIABLES or name.startswith("HF_HUB_")}
    if context.inputs.user_home is None and not context.inputs.confined:
        return env
    # The server's cache holds its token, and the private models that it fetched. The default is under HOME.
    return {name: v for name, v in env.items() if name != "HF_HOME" and not name.endswith(("_CACHE", "_TOKEN"))}


def _confinement(context: LaunchContext, slot: Slot) -> Confinement | None:
    if (confinement := replica_confinement(context, slot)) is None:
        return None
    inputs, host = context.inputs, context.host
    # The whole output, not the adapter in it, which the fine-tune could have replaced with a link.
    tuned = inputs.tuned.folder.output if inputs.tuned else None
    readable = (context.folder.generated(context.attempt), inputs.dataset, tuned)
    certificates = (Path(host.env.get(name, "")) for name in _CERTIFICATE_VARIABLES)
    return replace(
        confinement,
        readable=tuple(filter(None, readable)),
        interpreters=(host.engine.python,),
        certificates=tuple(filter(Path.is_absolute, certificates)),
    )
