"""Keeps a container from making setuid files, with which someone on the machine could become the server's user."""

import stat
from collections.abc import Mapping
from typing import Any

#: Which argument holds the mode.
_MODE_ARGUMENT = {
    **dict.fromkeys(("chmod", "fchmod", "creat", "mknod"), 1),
    **dict.fromkeys(("fchmodat", "fchmodat2", "mknodat", "open"), 2),
    "openat": 3,
}
#: These take a mode where no filter can see it. Programs fall back to the others.
_OPAQUE = frozenset({"openat2", "io_uring_setup"})
_EPERM = 1


def without_setuid(profile: Mapping[str, Any]) -> dict[str, Any]:
    """The engine's own profile, a list of what is allowed, made that much stricter."""
    rules = []
    for rule in profile["syscalls"]:
        if rule["action"] != "SCMP_ACT_ALLOW":
            rules.append(rule)
            continue
        if others := [name for name in rule["names"] if name not in _MODE_ARGUMENT and name not in _OPAQUE]:
            rules.append({**rule, "names": others})
        for name in filter(_MODE_ARGUMENT.__contains__, rule["names"]):
            mode = {"index": _MODE_ARGUMENT[name], "op": "SCMP_CMP_MASKED_EQ", "value": stat.S_ISUID}
            rules.append({**rule, "names": [name], "args": [mode | {"valueTwo": 0}]})
            refusal = {"action": "SCMP_ACT_ERRNO", "errnoRet": _EPERM}
            rules.append({**refusal, "names": [name], "args": [mode | {"valueTwo": stat.S_ISUID}]})
    return {**profile, "syscalls": rules}
