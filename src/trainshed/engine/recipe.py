"""What goes into the engine's environment, and in which order. `builder` carries it out."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Accelerator = Literal["cpu", "cuda"]
Command = tuple[str, ...]
"""Arguments to the new environment's Python."""

TORCH = "torch==2.13.0"
UV = "uv==0.13.15"
#: LLaMA-Factory's PPO needs this old release and its other stages a new one, so it lies apart, under `sys.prefix`.
PPO_TRL = "trl==0.9.6"
PPO_TRL_FOLDER = "trl-for-ppo"
PINS_FILE = Path(__file__).with_name("requirements.txt")

PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--no-compile", "--no-input")

_INSTALL_PPO_TRL = (
    "-c",
    f"import os, sys; os.execv(sys.executable, [sys.executable, *{PIP_INSTALL!r}, '--compile', '--no-deps', "
    f"'--target', os.path.join(sys.prefix, {PPO_TRL_FOLDER!r}), {PPO_TRL!r}])",
)
_REMOVE_TORCH = ("-m", "pip", "uninstall", "--yes", "torch")
_REQUIRE_CUDA_BUILD = (
    "-c",
    "import sys, torch; torch.version.cuda or sys.exit(f'torch {torch.__version__} is not a CUDA build')",
)
# Some packages ship files that do not compile and are never imported, so the outcome is not checked.
_COMPILE = (
    "-Wignore",
    "-c",
    "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('purelib'), quiet=2, workers=0)",
)
_CHECK_IMPORTS = (
    "-c",
    "import datasets, llamafactory.extras.constants, peft, torch, trl; "
    "from transformers import AutoModelForCausalLM, Seq2SeqTrainer; torch.ones(2).sum().item()",
)


@dataclass(frozen=True)
class Way:
    """Commands that together complete a step. `notice` is told to the user before they run."""

    commands: tuple[Command, ...]
    notice: str | None = None


@dataclass(frozen=True)
class Step:
    """A stage of the build, such as "installing torch". Its ways are tried in order until one works."""

    activity: str
    ways: tuple[Way, ...]


@dataclass(frozen=True)
class Recipe:
    """`key` names the environment's folder, so it must change whenever the result would."""

    key: str
    steps: tuple[Step, ...]


def engine_recipe(accelerator: Accelerator) -> Recipe:
    lines = PINS_FILE.read_text(encoding="utf-8").splitlines()
    pins = [line for line in lines if line and not line.startswith("#")]
    digest = hashlib.sha256("\n".join([TORCH, PPO_TRL, *pins]).encode()).hexdigest()[:12]
    install_pins = (*PIP_INSTALL, "--no-deps", "--requirement", str(PINS_FILE))
    return Recipe(
        key=f"{accelerator}-py{sys.version_info.major}.{sys.version_info.minor}-{digest}",
        steps=(
            _cuda_torch() if accelerator == "cuda" else _cpu_torch(),
            Step(
                f"installing LLaMA-Factory and {len(pins) - 1} other packages", (Way((install_pins, _INSTALL_PPO_TRL)),)
            ),
            Step("compiling bytecode", (Way((_COMPILE,)),)),
            Step("checking that the packages load", (Way((_CHECK_IMPORTS,)),)),
        ),
    )


def _cpu_torch() -> Step:
    return Step(
        "installing torch for the CPU",
        (
            Way((_torch_by_pip(f"{TORCH}+cpu"),)),
            Way(_torch_by_uv("cpu"), "pip found no CPU build of torch; fetching PyTorch's own with uv."),
            Way(
                (_torch_by_pip(TORCH),),
                "No CPU build of torch could be had; installing the general build, which can take 4 GB more.",
            ),
        ),
    )


def _cuda_torch() -> Step:
    return Step(
        "installing torch for CUDA",
        (
            Way((*_torch_by_uv("auto"), _REQUIRE_CUDA_BUILD)),
            # A CPU build left by the first way would satisfy pip.
            Way(
                (_REMOVE_TORCH, _torch_by_pip(TORCH), _REQUIRE_CUDA_BUILD),
                "uv found no build of torch for this NVIDIA driver; installing the general build with pip.",
            ),
        ),
    )


def _torch_by_pip(requirement: str) -> Command:
    return (*PIP_INSTALL, "--constraint", str(PINS_FILE), requirement)


def _torch_by_uv(backend: str) -> tuple[Command, ...]:
    # uv splits the value of --constraint at spaces, which a file address does not have.
    install = ("-m", "uv", "pip", "install", "--no-cache", f"--torch-backend={backend}")
    return (*PIP_INSTALL, UV), (*install, "--constraint", PINS_FILE.absolute().as_uri(), TORCH)
