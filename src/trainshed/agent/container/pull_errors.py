"""What an engine's complaint about a pull means."""

import re

from trainshed.agent.container.plan import Engine

_TRANSIENT = (
    r"connection re(fused|set)|time(d )?out|deadline exceeded|\bEOF\b|too ?many ?requests|temporary failure"
    r"|(status|code|HTTP)\D{0,30}\b(429|5\d\d)\b|service unavailable|bad gateway|unreachable|server misbehaving"
    r"|closed \w+ connection|connection broken|broken pipe|stream error"
)
_REFUSED = r"unauthorized|authentication required|access.* denied|denied:|forbidden|no basic auth|invalid username"
_UNTRUSTED = r"HTTP response to HTTPS|x509:"
_ADVICE = {
    r"no space left": "An administrator must make room on the disk that holds the images.",
    r"manifest unknown|name unknown|not found|does not exist": "Check the image's name and version.",
    r"for architecture|no matching manifest": "Use an image that is built for this machine's processor.",
    r"no such host": "Check the registry's host name.",
}


def is_permanent(complaint: str) -> bool:
    """Some complaints are neither this nor transient."""
    return any(_says(pattern, complaint) for pattern in (_REFUSED, *_ADVICE, _UNTRUSTED))


def registry_advice(complaint: str) -> str:
    """For a cluster's node."""
    if _says(_REFUSED, complaint):
        return (
            "If the name is right, store USER:PASSWORD with `trainshed secret set`, and name it as `registry_secret`."
        )
    if _says(_UNTRUSTED, complaint):
        return "An administrator must make the nodes trust this registry."
    general = "Check that the registry is up and that the nodes can reach it."
    return next((advice for pattern, advice in _ADVICE.items() if _says(pattern, complaint)), general)


def is_transient(complaint: str) -> bool:
    return _says(_TRANSIENT, complaint) and not any(_says(pattern, complaint) for pattern in (_REFUSED, *_ADVICE))


def advice_for(complaint: str, engine: Engine, *, has_credentials: bool) -> str:
    if _says(_REFUSED, complaint):
        if has_credentials:
            return "The registry refuses the credentials. Correct the registry secret, which holds USER:PASSWORD."
        return (
            "If the name is right, store USER:PASSWORD with `trainshed secret set`, and name it as `registry_secret`."
        )
    if _says(_UNTRUSTED, complaint):
        mark = "mark the registry as insecure" if engine.is_podman else "list it in Docker's insecure-registries"
        return f"An administrator must install the registry's certificate authority, or {mark}."
    general = "Check that the registry is up and that the server can reach it."
    return next((advice for pattern, advice in _ADVICE.items() if _says(pattern, complaint)), general)


def _says(pattern: str, complaint: str) -> bool:
    return re.search(pattern, complaint, re.IGNORECASE) is not None
