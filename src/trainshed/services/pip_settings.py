"""The server's own pip settings, as far as a confined build may know them."""

import configparser
import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from trainshed.launch.environment import CERTIFICATE_VARIABLES, PROXY_VARIABLES

_ADDRESSES = ("index-url", "extra-index-url", "find-links", "constraint")
_OTHERS = ("no-index", "trusted-host", "cert", "timeout", "default-timeout", "retries", "prefer-binary", "only-binary")


def read_pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    """From the places and in the order that pip reads them. The server's environment need not have pip."""
    parser = configparser.RawConfigParser()
    for file in _config_files(env):
        with contextlib.suppress(configparser.Error, UnicodeError):
            parser.read(file)
    items = [item for name in ("global", "install") if parser.has_section(name) for item in parser.items(name)]
    items += [(name.removeprefix("PIP_"), value) for name, value in env.items() if name.startswith("PIP_") and value]
    return {name.lower().replace("_", "-").removeprefix("--"): value for name, value in items}


def _config_files(env: Mapping[str, str]) -> list[Path]:
    chosen, home = env.get("PIP_CONFIG_FILE"), Path(env.get("HOME") or Path.home())
    if chosen == os.devnull:
        return []
    system = [Path(folder, "pip", "pip.conf") for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    user = [home / ".pip" / "pip.conf", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip", "pip.conf")]
    last = [Path(chosen)] if chosen and os.path.exists(chosen) else []
    return [*system, Path("/etc/pip.conf"), *([] if last else user), Path(sys.prefix, "pip.conf"), *last]


def shareable_settings(
    settings: Mapping[str, str], env: Mapping[str, str], conceal: Callable[[str], str]
) -> tuple[dict[str, str], list[Path]]:
    """Variables that give pip these settings, and the local paths in them. `conceal` hides an address's password."""
    shared = {name: settings[name] for name in _OTHERS if name in settings}
    shared |= {name: " ".join(map(conceal, settings[name].split())) for name in _ADDRESSES if name in settings}
    variables = {f"PIP_{name.upper().replace('-', '_')}": value for name, value in shared.items()}
    variables |= {name: env[name] for name in CERTIFICATE_VARIABLES if name in env}
    proxies = {"PIP_PROXY": settings.get("proxy", "")} | {name: env.get(name, "") for name in PROXY_VARIABLES}
    variables |= {name: value for name, value in proxies.items() if value and "@" not in value}
    variables["no_proxy"] = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))

    words = [word for name in _ADDRESSES for word in shared.get(name, "").split()]
    words += [variables.get(name, "") for name in ("PIP_CERT", *CERTIFICATE_VARIABLES)]
    paths = [Path(unquote(urlsplit(word).path) if word.startswith("file:") else word) for word in words]
    # A mirror on disk keeps its files beside the pages that list them.
    paths += [path.with_name(name) for path in paths if path.name == "simple" for name in ("files", "packages")]
    return variables | {"PIP_CONFIG_FILE": os.devnull}, [path for path in paths if path.is_absolute()]
