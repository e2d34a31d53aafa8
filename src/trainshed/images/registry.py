"""Asks a registry what it holds, by the OCI distribution API. Pulling is the container engine's work."""

import hashlib
import re
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.request import parse_http_list, parse_keqv_list

import httpx

from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.fields import is_digest
from trainshed.spec.image_address import Address

_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_PAGE_SIZE = 100
_MAX_PAGES = 1000


class Registry:
    """InvalidInput is the registry's own refusal. Unavailable means that no answer could be had."""

    def __init__(
        self, host: str, credentials: tuple[str, str] | None, *, insecure: bool, patience_seconds: float = 20
    ) -> None:
        self._host, self._credentials = host, credentials
        # As the engines read it: a certificate that is not checked, or else no TLS at all.
        self._schemes = ["https", "http"] if insecure else ["https"]
        self._authorization: dict[str, str] = {}
        self._http = httpx.Client(
            verify=False if insecure else ssl.create_default_context(),
            timeout=patience_seconds,
            trust_env=not re.match(r"(localhost|127\.[0-9.]+|\[::1\])(:|$)", host),
        )

    def close(self) -> None:
        self._http.close()

    def digest(self, address: Address) -> str:
        path = f"/v2/{address.repository}/manifests/{address.digest or address.tag}"
        missing = f"The registry has no image {address}. Check its name and tag."
        # Some registries count a GET as a pull, against a quota.
        if is_digest(stated := self._ask("HEAD", path, missing).headers.get("docker-content-digest", "")):
            return str(stated)
        return f"sha256:{hashlib.sha256(self._ask('GET', path, missing).content).hexdigest()}"

    def repositories(self) -> list[str]:
        missing = f"The registry {self._host} does not list its repositories. Name those to take."
        return list(self._listed("/v2/_catalog", "repositories", missing))

    def tags(self, repository: str) -> list[str]:
        missing = f"The registry {self._host} has no repository {repository}. Check its name."
        return list(self._listed(f"/v2/{repository}/tags/list", "tags", missing))

    def _listed(self, path: str, key: str, missing: str) -> Iterator[str]:
        query = f"n={_PAGE_SIZE}"
        for _ in range(_MAX_PAGES):
            response = self._ask("GET", f"{path}?{query}", missing)
            names = self._json(response).get(key) or []
            if not isinstance(names, list):
                raise self._unusable("its list is malformed")
            yield from map(str, names)
            if "next" not in response.links:
                return
            query = response.links["next"]["url"].partition("?")[2]
        raise self._unusable("its list does not end")

    def _ask(self, method: str, path: str, missing: str) -> httpx.Response:
        try:
            response = self._send(method, path)
            if response.status_code == 401 and self._answer(response.headers.get("www-authenticate", "")):
                response = self._send(method, path)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._unusable(str(error) or type(error).__name__) from None
        if response.status_code in (401, 403):
            raise self._denied()
        if response.status_code == 404:
            raise InvalidInput(missing, code="image_not_found")
        if not response.is_success:
            raise self._unusable(f"it answered {response.status_code} {response.reason_phrase}")
        return response

    def _send(self, method: str, path: str) -> httpx.Response:
        headers = {"Accept": ", ".join((*_MANIFEST_TYPES, "application/json")), **self._authorization}
        try:
            return self._http.request(method, f"{self._schemes[0]}://{self._host}{path}", headers=headers)
        except httpx.ConnectError:
            if len(self._schemes) == 1:
                raise
        del self._schemes[0]
        return self._send(method, path)

    def _answer(self, challenge: str) -> bool:
        """Returns whether there is something new to try."""
        scheme, _, rest = challenge.partition(" ")
        if scheme.lower() == "basic" and self._credentials:
            signed = next(httpx.BasicAuth(*self._credentials).auth_flow(httpx.Request("GET", "/")))
            self._authorization = {"Authorization": signed.headers["Authorization"]}
            return True
        if scheme.lower() != "bearer":
            return False
        terms = parse_keqv_list([term for term in parse_http_list(rest) if term.partition("=")[2]])
        realm = httpx.URL(terms.pop("realm", ""))
        if realm.scheme not in ("https", self._schemes[0]):
            raise self._unusable("its sign-in service is not behind TLS")
        asked = {name: value for name, value in terms.items() if name in ("service", "scope")}
        response = self._http.get(realm.copy_merge_params(asked), auth=self._credentials)
        if response.status_code in (401, 403):
            raise self._denied()
        reply = self._json(response.raise_for_status())
        self._authorization = {"Authorization": f"Bearer {reply.get('token') or reply.get('access_token')}"}
        return True

    def _json(self, response: httpx.Response) -> dict[str, Any]:
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise self._unusable("it does not answer as a registry does") from None

    def _denied(self) -> InvalidInput:
        if self._credentials is None:
            advice = "Store USER:PASSWORD with `trainshed secret set NAME`, and name that as the registry secret."
            problem = f"wants credentials, or has no such image. {advice}"
        else:
            problem = "refused the credentials for this image. Check its name, and the registry secret's USER:PASSWORD."
        return InvalidInput(f"The registry {self._host} {problem}", code="registry_denied")

    def _unusable(self, cause: str) -> Unavailable:
        advice = " For plain HTTP or a private certificate, an administrator sets `insecure`." if "SSL" in cause else ""
        message = f"Cannot ask the registry {self._host}: {cause[:200].rstrip('.')}.{advice}"
        return Unavailable(message, code="registry_unavailable")
