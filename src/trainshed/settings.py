"""The server's settings: flags, then `TRAINSHED_*` variables, then the configuration file."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import Input, Number, Whole, key_error
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.located import JobFile
from trainshed.spec.network import Networks, PublicUrl
from trainshed.spec.parse import parse_input
from trainshed.spec.units import Duration, Size

USUAL_PORT = 8470


def _check_pause(pause: timedelta) -> timedelta:
    if pause < timedelta(seconds=0.1):
        raise ValueError("is too short. The least is 0.1s")
    return pause


class Settings(Input):
    host: str = "127.0.0.1"
    port: Annotated[Whole, Field(ge=0, le=65535)] | None = None
    """Without it, the usual port, or any other if that is taken. 0 picks one."""
    public_url: PublicUrl | None = None
    """The server's address as its users know it, for links and for the console. Without it, where it listens."""
    tls_cert: Path | None = None
    """With `tls_key`: PEM files with which `host` and `port` speak HTTPS."""
    tls_key: Path | None = None
    trusted_proxies: Networks = ()
    """The proxies whose X-Forwarded-For is believed, so that failed logins count against the real address."""
    cpus: Annotated[Number, Field(ge=0.01, le=100_000)] | None = None
    """With `memory` and `gpus`: what the scheduler may hand out, in place of what was detected."""
    memory: Size | None = None
    gpus: Annotated[Whole, Field(ge=0, le=1024)] | None = None
    max_code_size: Size = 2**30
    """The most that the files of one code snapshot may add up to."""
    max_log_size: Size = 2**30
    """Of each log of each replica. A longer one keeps its beginning and its end."""
    max_jobs_per_user: Annotated[Whole, Field(ge=1)] = 50_000
    """How many jobs one user may have waiting or running."""
    max_tensorboards: Annotated[Whole, Field(ge=1, le=100)] = 4
    """How many may run at once. Each takes about 100 MiB of memory, and more for large runs."""
    tensorboard_idle_timeout: Duration = timedelta(minutes=30)
    """A TensorBoard is stopped when no browser has asked it anything for that long."""
    tensorboard_port: Annotated[Whole, Field(ge=1, le=65535)] | None = None
    """TensorBoard's pages have a port of their own. Without it, the one after the usual port, or any other."""
    tensorboard_url: PublicUrl | None = None
    """Behind a proxy: the address that leads to TensorBoard's pages. Its host or port differs from `public_url`'s."""
    console_idle_timeout: Duration = timedelta(minutes=2)
    """The console's process is ended when no page has been open for that long."""
    max_grace_period: Duration = timedelta(minutes=15)
    """For jobs of anyone but an administrator. A preempted job holds on for that long."""
    keep_unused_environments: Duration = timedelta(days=30)
    """How long the environment that was built for a job's `requirements` outlasts its last use."""
    allow_unconfined: bool = False
    """Where the sandbox does not work, run members' jobs without it instead of refusing them."""
    container_engine: Literal["auto", "podman", "docker", "none"] = "auto"
    """What runs jobs that have an `image`. `auto` takes podman if it works, and else Docker."""
    image_pull_timeout: Annotated[Duration, AfterValidator(_check_pause)] = timedelta(hours=1)
    """For one try at pulling an image. A registry that stalls would otherwise hold the job's resources for good."""
    kubernetes: KubernetesSettings | None = None
    """With it, jobs run as pods of a cluster, and not on this machine."""
    database_url: str | None = Field(default=None, repr=False)
    """A PostgreSQL database, as postgresql://USER:PASSWORD@HOST/NAME, in place of SQLite in the home."""
    metrics_token: str | None = Field(default=None, repr=False)
    """Opens /metrics and nothing else, so that Prometheus need not hold an administrator's token."""
    max_upload_size: Size = 8 * 2**30
    input_cache_size: Size = 100 * 2**30
    """The most that is kept of what jobs have been given from buckets."""
    upload_interval: Annotated[Duration, AfterValidator(_check_pause)] = timedelta(seconds=10)
    """How often a running job's outputs are looked at."""
    log_retention: Duration = timedelta(days=30)
    """From a job's end until its logs are removed from the server."""
    recycle_bin_retention: Duration = timedelta(days=7)
    """From a job's release until it is purged."""
    retry_backoff: Duration = timedelta(seconds=2)
    """From a fault until its retry. It doubles with each fault in a series, up to `max_retry_backoff`."""
    max_retry_backoff: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _check_log_size(self) -> Self:
        if self.max_log_size < 2**16:
            raise key_error("max_log_size", "is too small to show why a job failed. Give at least 64Ki")
        return self

    @model_validator(mode="after")
    def _check_metrics_token(self) -> Self:
        if self.metrics_token is not None and not re.fullmatch(r"[!-~]{20,}", self.metrics_token):
            raise key_error(
                "metrics_token", "give 20 or more random letters and digits, as from `openssl rand -hex 20`"
            )
        return self

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        for key in ("cpus", "memory", "gpus") if self.kubernetes else ():
            if getattr(self, key) is not None:
                raise key_error(key, "on a cluster, resources are those of its nodes. Remove it, or limit a queue")
        return self

    @model_validator(mode="after")
    def _check_tensorboard_url(self) -> Self:
        own, public = (urlsplit((url or "").lower()) for url in (self.tensorboard_url, self.public_url))
        if self.tensorboard_url and (own.path or own.netloc == public.netloc):
            raise key_error("tensorboard_url", "must have no path, and another host or port than public_url")
        return self

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise key_error("tls_key" if self.tls_cert else "tls_cert", "is missing. TLS needs tls_cert and tls_key")
        return self


def load_settings(flags: Mapping[str, Any], config_file: Path | None) -> Settings:
    file = _read(config_file) if config_file else JobFile("", data={})
    # A Kubernetes Secret that was made from a file ends in a line break.
    variables = {
        name: os.environ.get(f"TRAINSHED_{name.upper()}", "").strip() or None for name in Settings.model_fields
    }
    del variables["kubernetes"]  # a mapping, which only the file can give

    def locate(field: str) -> str:
        if flags.get(field) is not None:
            return f" (--{field})"
        return f" (TRAINSHED_{field.upper()})" if variables.get(field) else file.locate(field)

    given = {name: value for source in (variables, flags) for name, value in source.items() if value is not None}
    return parse_input(Settings, file.data | given, locate)


def _read(path: Path) -> JobFile:
    from trainshed.spec.jobfile import read_job_file

    try:
        file = read_job_file(path.read_bytes(), str(path))
    except OSError as error:
        raise InvalidInput(f"Cannot read the configuration file {path}: {error.strerror}.", field="config") from None
    if not isinstance(file.data, dict):
        raise InvalidInput(f"{path} must be a mapping of settings, such as `port: {USUAL_PORT}`.", field="config")
    for name in ("tls_cert", "tls_key"):
        if isinstance(file.data.get(name), str):
            file.data[name] = str(path.parent / os.path.expanduser(file.data[name]))
    if isinstance(cluster := file.data.get("kubernetes"), dict) and isinstance(cluster.get("kubeconfig"), str):
        cluster["kubeconfig"] = str(path.parent / os.path.expanduser(cluster["kubeconfig"]))
    return file
