"""Checks of what jobs need from the machine."""

import os
import shutil
from collections import Counter
from pathlib import Path

from trainshed.agent.cgroup import delegated_parent
from trainshed.backends.local.engines import find_engine
from trainshed.backends.local.gpus import read_driver
from trainshed.backends.local.sandbox import Problem, try_sandbox
from trainshed.doctor.finding import Finding, Level
from trainshed.home import Home

_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"


def check_bash() -> Finding:
    if path := shutil.which("bash"):
        return Finding("bash", Level.OK, f"Found at {path}.")
    detail = "bash is not on the PATH, and commands given as text run in it."
    return Finding("bash", Level.FAILED, detail, "Install it, as with `sudo apt install bash`.")


def check_sandbox() -> Finding:
    if problem := try_sandbox():
        detail = f"Members' jobs, and jobs with mounts, cannot run. {problem.cause}"
        return Finding("sandbox", Level.FAILED, detail, problem.fix)
    if os.geteuid() == 0:
        detail = "A confined command ran, but as root: what jobs write to a mount would belong to root."
        return Finding("sandbox", Level.WARNING, detail, "Before others submit jobs, give the server its own user.")
    return Finding("sandbox", Level.OK, "A confined command ran under bubblewrap.")


def check_containers(choice: str) -> Finding:
    found = find_engine(choice)
    if isinstance(found, Problem):
        if choice == "none":
            return Finding("containers", Level.OK, "Switched off by the setting `container_engine`.")
        level = Level.WARNING if choice == "auto" else Level.FAILED
        return Finding("containers", level, f"Jobs with an `image` cannot run. {found.cause}", found.fix)
    detail = f"{found.name} {found.version}{', rootless,' if found.rootless else ''} answers at {found.program}."
    if found.limits_memory and found.limits_cpu:
        return Finding("containers", Level.OK, detail)
    detail += " It lacks a cgroup controller, so memory may be limited only by watching, and CPUs not at all."
    return Finding(
        "containers", Level.WARNING, detail, "Use cgroup v2, and delegate cpu and memory to the server's user."
    )


def check_gpus(dev: Path = Path("/dev"), bus: Path = Path("/sys/bus/pci/devices")) -> Finding:
    driver = read_driver()
    if driver.problem and _has_nvidia_card(bus):
        fix = "Install the NVIDIA driver, or restart the machine if it was just updated. `nvidia-smi` must work."
        return Finding("gpus", Level.FAILED, f"There is an NVIDIA card, but NVML says: {driver.problem}.", fix)
    if not driver.cards:
        return Finding("gpus", Level.OK, "No NVIDIA GPU was found. Jobs run on the CPU.")
    if silent := [str(index) for index, card in enumerate(driver.cards) if not card.name]:
        fix = "Look for Xid errors in `dmesg`. Until it is repaired, reserve the card so that no job gets it."
        return Finding("gpus", Level.FAILED, f"GPU {', '.join(silent)} does not answer.", fix)
    kinds = Counter(card.name for card in driver.cards)
    detail = f"{', '.join(f'{number} x {name}' for name, number in kinds.items())}, driver {driver.version}."
    # CUDA makes this device at first use, through a setuid program, which cannot work in a sandbox.
    if (dev / "nvidiactl").exists() and not (dev / "nvidia-uvm").exists():
        detail += " /dev/nvidia-uvm is missing, so CUDA would fail in confined jobs."
        return Finding("gpus", Level.FAILED, detail, "Run `nvidia-modprobe -u -c 0`, now and at each boot.")
    return Finding("gpus", Level.OK, detail)


def _has_nvidia_card(bus: Path) -> bool:
    return any(
        vendor.read_text().strip() == _NVIDIA_VENDOR
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in bus.glob("*/vendor")
    )


def check_memory_limits(home: Home) -> Finding:
    # What counts is the server's cgroup, not that of the shell in which this runs.
    server = home.find_server()
    if parent := delegated_parent(membership=Path(f"/proc/{server.pid if server else 'self'}/cgroup")):
        return Finding("memory", Level.OK, f"Limits are enforced by the kernel, in cgroups under {parent}.")
    detail = "Limits are enforced by watching, so a job can briefly exceed its own: no cgroup v2 is delegated."
    return Finding("memory", Level.OK, detail)
