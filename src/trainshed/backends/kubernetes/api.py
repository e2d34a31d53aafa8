"""Requests to the API server, as plain JSON. The official client brings the credentials and the connections."""

import contextlib
import json
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from trainshed.backends.kubernetes.names import VOLCANO_API, Object
from trainshed.backends.protocol import Unreachable
from trainshed.spec.errors import InvalidInput, TrainshedError, Unavailable

_CONNECT_SECONDS, _READ_SECONDS = 5, 30
_WATCH_SECONDS, _SILENT_WATCH_SECONDS = 60, 75
_PAGE_SIZE = 500
_TRIES = 5
_LONGEST_PAUSE_SECONDS = 10
_VOLCANO_KINDS = ("podgroups", "queues")
#: A full quota; and a new quota, namespace or Volcano queue that its controller has yet to see to.
_PASSING = re.compile(
    r"exceeded quota|status unknown for quota|error looking up service account|unable to find .*queue|state `Open`"
)


class Refused(TrainshedError):
    """The API server answered, and said no."""

    default_code = "cluster_refused"

    def __init__(self, status: int, reason: str, kind: str = "") -> None:
        super().__init__(f"The cluster refused: {reason.rstrip('.')}.")
        #: `kind` is the API's own word, such as AlreadyExists.
        self.status, self.kind = status, kind

    @property
    def may_pass(self) -> bool:
        """Requests that count against one quota can conflict, even when they make different objects."""
        return self.status == 409 or _PASSING.search(self.message) is not None


def path_of(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    group = f"/apis/{VOLCANO_API}" if plural in _VOLCANO_KINDS else "/api/v1"
    return "/".join(filter(None, (group, namespace and f"namespaces/{namespace}", plural, name)))


class Api:
    """Every method raises Unreachable, which is worth trying again, or Refused."""

    def __init__(self, kubeconfig: Path | None) -> None:
        try:
            from kubernetes.client import Configuration, rest
            from urllib3.exceptions import HTTPError
        except ImportError:
            message = "The `kubernetes` settings need the Kubernetes client: pip install 'trainshed[kubernetes]'"
            raise Unavailable(message, code="missing_extra") from None
        # A proxy is used only if the kubeconfig names it, and no redirect is followed.
        self._configuration: Any = Configuration(proxy="", retries=False)
        self._configuration.keep_alive, self._configuration.connection_pool_maxsize = True, 32
        _load_credentials(self._configuration, kubeconfig)
        self._client: Any = rest.RESTClientObject(self._configuration)  # type: ignore[no-untyped-call, unused-ignore]
        self._failures = (HTTPError, OSError, ValueError)

    def close(self) -> None:
        self._client.close()

    def get(self, path: str) -> Object | None:
        with ignoring(404):
            return self.call("GET", path)
        return None

    def create(self, path: str, item: Object) -> Object | None:
        """None if there is one of that name already."""
        try:
            return self.call("POST", path, item, {"fieldValidation": "Strict"})
        except Refused as error:
            if error.kind != "AlreadyExists":
                raise
        return None

    def apply(self, path: str, item: Object) -> None:
        query = {"fieldValidation": "Strict", "fieldManager": "trainshed", "force": "true"}
        self.call("PATCH", path, item, query, "application/apply-patch+yaml")

    def delete(self, path: str, *, uid: str | None = None, grace_seconds: int | None = None) -> None:
        """With `uid`, another object that has taken the name is left alone."""
        options = {"gracePeriodSeconds": grace_seconds, "preconditions": uid and {"uid": uid}}
        with ignoring(404, 409):
            self.call("DELETE", path, options | {"propagationPolicy": "Background"})

    def list(self, path: str, query: Mapping[str, str]) -> Iterator[Object]:
        """Page by page. Refused with 410 if it takes so long that the first page is outdated."""
        more = {"limit": str(_PAGE_SIZE)}
        while True:
            yield (page := self.call("GET", path, query={**query, **more}))
            if not (token := page["metadata"].get("continue")):
                return
            more["continue"] = token

    def watch(self, path: str, query: Mapping[str, str], version: str) -> Iterator[tuple[str, Object]]:
        """Each change after that version, for a minute. One that a proxy cuts off just ends early."""
        query = {**query, "watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
        response = self._send("GET", path, None, query | {"timeoutSeconds": str(_WATCH_SECONDS)}, _SILENT_WATCH_SECONDS)
        began = time.monotonic()
        with self._reaching(), contextlib.closing(response):
            try:
                for line in response:
                    change = json.loads(line)
                    if change["type"] == "ERROR":
                        raise _failure(change["object"].get("code", 500), change["object"].get("message", ""))
                    yield change["type"], change["object"]
            except self._failures:
                if time.monotonic() >= began + _SILENT_WATCH_SECONDS:
                    raise

    def call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        response = self._send(method, path, body, query or {}, _READ_SECONDS, content_type)
        with self._reaching():
            return dict(json.loads(response.data))

    def _send(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        read_seconds: float,
        content_type: str = "application/json",
    ) -> Any:
        url, tries = f"{self._configuration.host.rstrip('/')}{path}?{urlencode(query)}", 0
        while True:
            with self._reaching():
                headers = {"Accept": "application/json", "Content-Type": content_type, "User-Agent": "trainshed"}
                headers |= {each["key"]: each["value"] for each in self._configuration.auth_settings().values()}
                response = self._client.pool_manager.request(
                    method,
                    url,
                    body=None if body is None else json.dumps(body).encode(),
                    headers=headers,
                    timeout=_timeout(read_seconds),
                    preload_content=False,
                    redirect=False,
                )
                if response.status < 300:
                    return response
                reason, kind = _reason(response.data)
            if response.status != 429 or (tries := tries + 1) == _TRIES:
                raise _failure(response.status, reason or f"HTTP {response.status}", kind)
            pause = response.headers.get("Retry-After", "")
            time.sleep(min(int(pause), _LONGEST_PAUSE_SECONDS) if pause.isdecimal() else 1)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            cause = error.__cause__ or error
            raise Unreachable(
                f"The cluster's API server at {self._configuration.host} does not answer: {cause}."
            ) from None


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status not in statuses:
            raise


def _timeout(read_seconds: float) -> object:
    from urllib3 import Timeout

    return Timeout(connect=_CONNECT_SECONDS, read=read_seconds)


def _failure(status: int, reason: str, kind: str = "") -> TrainshedError:
    # An API server that is starting knows no token yet.
    if status in (401, 408, 429) or status >= 500:
        return Unreachable(f"The cluster's API server cannot serve this server just now: {reason.rstrip('.')}.")
    return Refused(status, reason, kind)


def _reason(body: bytes) -> tuple[str, str]:
    """The message, and the kind of refusal."""
    try:
        status = json.loads(body)
        return str(status["message"])[:1000], str(status.get("reason", ""))
    except (ValueError, LookupError, TypeError):
        return body[:200].decode(errors="replace").strip(), ""


def _load_credentials(configuration: Any, kubeconfig: Path | None) -> None:
    """From the one place that the settings name: never from ~/.kube or $KUBECONFIG."""
    from kubernetes.config import incluster_config, kube_config

    loaders: Any = incluster_config, kube_config
    try:
        if kubeconfig is None:
            loaders[0].load_incluster_config(configuration)
            return
        if "auth-provider" in kubeconfig.read_text():  # the client would ask a cloud's metadata service
            raise ValueError("`auth-provider` is not supported. Use a token, a certificate or `exec`")
        loaders[1].load_kube_config(str(kubeconfig), client_configuration=configuration, persist_config=False)
        if not configuration.host.startswith(("https://", "http://")) or configuration.host == "http://localhost":
            raise ValueError("it names no server")
    except Exception as error:  # the client raises all kinds for a malformed file
        if kubeconfig is None:
            problem = f"this server is in no pod with a ServiceAccount ({str(error).rstrip('.')}). Name a kubeconfig"
        else:  # a parser's further lines quote the file, and with it a token
            problem = f"cannot use {kubeconfig}: {getattr(error, 'strerror', None) or str(error).splitlines()[0]}"
        raise InvalidInput(f"kubernetes.kubeconfig: {problem.rstrip('.')}.", field="kubernetes.kubeconfig") from None
