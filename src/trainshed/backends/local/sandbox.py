"""What the local back end asks of bubblewrap, and whether this machine allows it."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.records import Sandbox
from trainshed.agent.view import SandboxError
from trainshed.backends.local.own_folders import server_folders, server_software, user_homes
from trainshed.launch.model import Confinement, Mount

_TRIAL_SECONDS = 30
_INSTALL = "`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`"
#: The same as deploy/apparmor/trainshed-bwrap, which an installed package does not have.
APPARMOR_PROFILE = "abi <abi/4.0>, profile trainshed-bwrap {program} flags=(unconfined) {{ userns, }}"


@dataclass(frozen=True)
class Problem:
    cause: str
    fix: str


def sandbox_for(
    confinement: Confinement | None,
    mounts: Sequence[Mount],
    jobs_root: Path,
    tmp: Path,
    devices: Sequence[Path] = (),
    shared_memory_bytes: int | None = None,
) -> Sandbox | None:
    """None for a job that needs no sandbox."""
    if confinement is None and not mounts and shared_memory_bytes is None:
        return None
    sandbox = Sandbox(
        shutil.which("bwrap") or "bwrap",
        confined=confinement is not None,
        mounts=[(str(mount.source), mount.target, mount.read_only) for mount in mounts if not mount.is_own],
        own_mounts=[(str(mount.source), mount.target, mount.read_only) for mount in mounts if mount.is_own],
        shared_memory_bytes=shared_memory_bytes,
    )
    if confinement is None:
        return sandbox
    home = jobs_root.parent
    return replace(
        sandbox,
        tmp=str(tmp),
        devices=list(map(str, devices)),
        writable=list(map(str, confinement.writable)),
        readable=list(map(str, confinement.readable)),
        environments=list(map(str, confinement.environments)),
        interpreters=list(map(str, confinement.interpreters)),
        certificates=list(map(str, confinement.certificates)),
        server_folders=server_folders(home),
        hidden=user_homes(),
        guarded=[*server_software(), *map(str, confinement.guarded)],
    )


def with_host_names(sandbox: Sandbox | None, names: Sequence[str], file: Path) -> Sandbox | None:
    """Writes `file`: the machine's /etc/hosts, with the names for loopback."""
    if sandbox is None or not names:
        return sandbox
    known = b""
    with contextlib.suppress(OSError):
        known = Path("/etc/hosts").read_bytes()
    # localhost comes first, to stay the name that a look-up of the address gives.
    file.write_bytes("".join(f"127.0.0.1 {name}\n" for name in ("localhost", *names)).encode() + known)
    return replace(sandbox, own_mounts=[*sandbox.own_mounts, (str(file), "/etc/hosts", True)])


def try_sandbox() -> Problem | None:
    """Runs a confined command. Returns why that failed, with the fix, or None."""
    program = shutil.which("bwrap")
    if program is None:
        return Problem("bubblewrap is missing: there is no bwrap on the PATH.", f"Install it with {_INSTALL}.")
    try:
        complaint = _run_trial(program)
    except (OSError, SandboxError, subprocess.TimeoutExpired) as error:
        complaint = str(error)
    return None if complaint is None else Problem(f"{complaint.rstrip('.')}.", advice_for(complaint, program))


def _run_trial(program: str) -> str | None:
    with tempfile.TemporaryDirectory() as tmp:
        sandbox = Sandbox(program, confined=True, tmp=tmp)
        with contextlib.closing(Bubblewrap(sandbox, ["true"], {"PATH": os.defpath}, "/tmp")) as run:
            result = subprocess.run(
                run.argv,
                env={},
                pass_fds=run.descriptors,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TRIAL_SECONDS,
            )
            if result.returncode == 0:
                return None
            return str(run.start_error(result.returncode, result.stderr) or f"bwrap exited with {result.returncode}")


def advice_for(complaint: str, program: str, settings: Path = Path("/proc/sys")) -> str:
    """The fix for bubblewrap's complaint, given the kernel's settings."""

    def setting(name: str) -> str | None:
        with contextlib.suppress(OSError):
            return (settings / name.replace(".", "/")).read_text().strip()
        return None

    if "Unknown option" in complaint:
        return f"This bubblewrap is too old. Update it to 0.10, or to your distribution's latest, with {_INSTALL}."
    for name, value in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)):
        if setting(name) == "0":
            return (
                "User namespaces are switched off. Switch them on with: "
                f"echo {name}={value} | sudo tee /etc/sysctl.d/60-trainshed.conf && sudo sysctl --system"
            )
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        profile, file = APPARMOR_PROFILE.format(program=os.path.realpath(program)), "/etc/apparmor.d/trainshed-bwrap"
        return (
            "AppArmor keeps bubblewrap from using user namespaces, as on Ubuntu 24.04. Give it a profile with: "
            f"echo '{profile}' | sudo tee {file} && sudo apparmor_parser -r {file}"
        )
    return (
        "The server must be allowed to make user, mount and process namespaces and to mount /proc. Run it outside "
        "a container, and in a systemd unit without RestrictNamespaces=, ProtectKernelTunables= or ProtectProc=."
    )
