"""The models of an inference job. Two that differ only by an adapter share one copy of their base."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .chat_format import ChatFormat
from .generation import Candidate
from .hardware import Hardware
from .model_source import Source
from .output import say


@dataclass(frozen=True)
class Served:
    model: Any
    chat: ChatFormat
    #: Makes `model` this one, where it stands for two.
    activate: Callable[[], None] = lambda: None

    @property
    def context_tokens(self) -> int | None:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None)


def load_served(config: Mapping[str, Any], hardware: Hardware) -> dict[str, Served]:
    given = config["models"]
    sources = {name: Source.read(each, trust_remote_code=config["trust_remote_code"]) for name, each in given.items()}
    bits = {name: each.get("quantization_bit") for name, each in given.items()}
    after = Candidate(sources["after"], bits["after"])
    if "before" not in given:
        return {"after": Served(after.load(hardware), after.chat)}
    if config["baseline_is_start"]:
        bits["before"] = bits["after"]
    before = Candidate(sources["before"], bits["before"], after if config["same_template"] else None)
    model = after.load(hardware)
    # The folder of a repository's files is named by their revision.
    bases = {(source.fetch(weights=False)[0], bits[name]) for name, source in sources.items()}
    if len(bases) > 1 or after.adapter is None or not all(map(_leaves_base_alone, (after.adapter, before.adapter))):
        return {"after": Served(model, after.chat), "before": Served(before.load(hardware), before.chat)}
    say("Both models share one copy of the base.")
    if before.adapter:
        model.load_adapter(str(before.adapter), "before")
        model.eval()
    before.chat.stop_token_ids.update(after.chat.stop_token_ids)
    switch = _Switch(model)
    return {
        "after": Served(model, after.chat, lambda: switch.to("default")),
        "before": Served(model, before.chat, lambda: switch.to("before" if before.adapter else None)),
    }


def _leaves_base_alone(adapter: Path | None) -> bool:
    """Trained biases, PiSSA and the like change the base as they are loaded, so switching them off is not enough."""
    if adapter is None:
        return True
    settings = json.loads((adapter / "adapter_config.json").read_bytes())
    is_plain = settings.get("bias", "none") == "none" and settings.get("init_lora_weights", True) in (True, "gaussian")
    return bool(settings.get("peft_type") == "LORA" and is_plain)


class _Switch:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._adapter: str | None = "default"

    def to(self, adapter: str | None) -> None:
        if adapter == self._adapter:
            return
        if adapter is None:
            self._model.base_model.disable_adapter_layers()
        elif self._adapter is None:
            self._model.base_model.enable_adapter_layers()
        else:
            self._model.set_adapter(adapter)
        self._adapter = adapter
