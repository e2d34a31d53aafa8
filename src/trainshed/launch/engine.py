"""What fine-tunes and evaluations share: a module of the engine, run in the engine's environment."""

import json
from collections.abc import Mapping
from typing import Any

from trainshed.launch.environment import replica_environment
from trainshed.launch.model import Command, Launch, LaunchContext, ReplicaLaunch
from trainshed.spec.job import BaseJobSpec

SEED = 42

_PACKAGE = "trainshed_engine"
# How this machine reaches a model hub. A token is not among them: a job gets one only through its own `env`.
_NETWORK_VARIABLES = frozenset(
    {"HF_HOME", "HF_ENDPOINT", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
    | {case(f"{scheme}_proxy") for scheme in ("http", "https", "all", "no") for case in (str.lower, str.upper)}
)


def launch_engine(spec: BaseJobSpec, context: LaunchContext, module: str, config: Mapping[str, Any]) -> Launch:
    host, engine = context.host, context.host.engine
    generated = context.folder.generated(context.attempt)
    (slot,) = context.placement

    network = {
        name: value
        for name, value in host.env.items()
        if (name in _NETWORK_VARIABLES or name.startswith("HF_HUB_")) and name not in spec.submitter_env
    }
    path = {"PYTHONPATH": str(generated)}
    env = replica_environment(spec, context, slot, network) | path
    command = Command((str(engine.python), "-m", f"{_PACKAGE}.{module}", str(generated / "config.json")), env)

    # The environment is shared by all jobs, so it is built with the server's settings and none of the job's.
    build = ("-m", f"{_PACKAGE}.environment", "--root", str(engine.root), "--accelerator", engine.accelerator)
    setup = Command((str(host.python), "-P", *build), {**host.env, **path})

    files = {f"{_PACKAGE}/{name}": source for name, source in engine.sources.items()}
    files["config.json"] = json.dumps({**config, "output_dir": str(context.folder.output), "seed": SEED}).encode()
    return Launch((ReplicaLaunch(slot, command, context.folder.work, setup),), spec.grace_period.total_seconds(), files)
