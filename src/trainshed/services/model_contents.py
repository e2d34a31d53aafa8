"""What a new version of a model is made of, and what its files say of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from trainshed.db.models import ModelRow
from trainshed.engine.model_source import MODELSCOPE
from trainshed.spec.errors import InvalidInput
from trainshed.spec.model import (
    ANY_TASK,
    OWN_TEMPLATE,
    ModelType,
    NewModel,
    Origin,
    holds_weights,
)
from trainshed.storage.model_files import Incoming

ADAPTER_CONFIG = "adapter_config.json"
#: Travels with an adapter, so that a hub which it is added to again knows what it was trained on.
_BASE_RECORD = "adapter_base.json"


@dataclass(frozen=True)
class Base:
    """What an adapter is applied to: a version of the hub, a repository or a path, or files to copy."""

    model_id: int | None = None
    reference: str | None = None
    files: Mapping[str, Incoming] = field(default_factory=dict)
    revision: str | None = None
    fingerprint: str | None = None
    quantization_bit: int | None = None
    architecture: str | None = None

    @classmethod
    def of(cls, row: ModelRow) -> "Base":
        if row.repository is not None:
            return cls(reference=row.repository, revision=row.revision, architecture=row.architecture)
        return cls(model_id=row.id, architecture=row.architecture)


@dataclass(frozen=True)
class Contents:
    project_id: int
    files: Mapping[str, Incoming] = field(default_factory=dict)
    repository: str | None = None
    #: For a whole model, only its reference, revision and architecture count: they say where it came from.
    base: Base = field(default_factory=Base)
    origin: Origin = field(default_factory=Origin)
    #: What a new model gets unless the request says otherwise.
    task: str = ANY_TASK
    export_job_id: str | None = None

    @property
    def is_adapter(self) -> bool:
        return ADAPTER_CONFIG in self.files


def read_description(files: Mapping[str, Incoming], name: str) -> dict[str, Any]:
    """One of a model's JSON files. Empty if there is none."""
    try:
        content = json.loads(files[name].small_content()) if name in files else {}
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise InvalidInput(f"Its {name} is damaged or too large: it is no JSON object.", code="unsuitable_model")
    return content


def short_text(value: object) -> str | None:
    """What a model's file says, if it is fit to be stored and shown."""
    return value if isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable() else None


def version_columns(request: NewModel, contents: Contents) -> dict[str, Any]:
    files, base = contents.files, contents.base
    if contents.repository is None and not contents.origin.job and not holds_weights(files):
        raise InvalidInput("It holds no weights, such as model.safetensors.", code="unsuitable_model")
    if contents.is_adapter and not (base.model_id or base.reference or base.files):
        raise InvalidInput("base: say which model this adapter was trained on, with --base.", field="base")
    for index in (name for name in files if name.endswith((".safetensors.index.json", ".bin.index.json"))):
        _check_shards(files, index)
    config = read_description(base.files if contents.is_adapter else files, "config.json")
    settings = contents.origin.settings | _settings_in(files)
    return {
        "type": _type_of(request, contents),
        "architecture": short_text(config.get("model_type")) or base.architecture,
        "repository": contents.repository,
        "is_adapter": contents.is_adapter,
        "base": base.reference,
        "revision": base.revision,
        "base_id": base.model_id if contents.is_adapter else None,
        "base_fingerprint": base.fingerprint if contents.is_adapter else None,
        "quantization_bit": base.quantization_bit if contents.is_adapter else None,
        "origin": contents.origin.model_copy(update={"settings": settings}).model_dump(mode="json"),
        "job_id": contents.origin.job,
        "export_job_id": contents.export_job_id,
        "sha256": None,
    }


def _check_shards(files: Mapping[str, Incoming], index: str) -> None:
    # The index of a model with many experts is too large to read here.
    shards = read_description(files, index).get("weight_map") if files[index].small_content() else None
    for shard in map(str, shards.values()) if isinstance(shards, dict) else ():
        if str(PurePosixPath(index).parent / shard) not in files:
            raise InvalidInput(f"{index} lists {shard[:100]!r}, which is missing.", code="unsuitable_model")


def _settings_in(files: Mapping[str, Incoming]) -> dict[str, Any]:
    adapter, settings = read_description(files, ADAPTER_CONFIG), dict[str, Any]()
    for name, key in (("lora_rank", "r"), ("lora_alpha", "lora_alpha")):
        if type(value := adapter.get(key)) is int and 0 < value < 2**31:
            settings[name] = value
    if "chat_format.json" in files:
        settings["template"] = short_text(read_description(files, "chat_format.json").get("template")) or OWN_TEMPLATE
    return settings


def _type_of(request: NewModel, contents: Contents) -> ModelType:
    """The first of those that the files allow, unless another is asked for."""
    if "value_head.safetensors" in contents.files and contents.origin.settings.get("stage") != "ppo":
        allowed = [ModelType.REWARD] if contents.origin.job else [ModelType.REWARD, ModelType.ADAPTER]
    elif contents.is_adapter:
        allowed = [ModelType.ADAPTER, ModelType.FINE_TUNED]
    else:
        allowed = [ModelType.FINE_TUNED, ModelType.PRETRAINED][:: 1 if contents.origin.lineage else -1]
    if request.type not in (None, *allowed):
        message = f"type: its files are not those of the type {request.type}. Use {' or '.join(allowed)}."
        raise InvalidInput(message, field="type")
    return request.type or allowed[0]


def with_recorded_base(contents: Contents) -> Contents:
    if not contents.is_adapter or contents.base.fingerprint is not None:
        return contents
    record = read_description(contents.files, _BASE_RECORD)
    bits = next((bits for bits in (4, 8) if bits == record.get("quantization_bit")), contents.base.quantization_bit)
    base = replace(contents.base, fingerprint=short_text(record.get("fingerprint")), quantization_bit=bits)
    return replace(contents, base=base)


def files_naming_base(contents: Contents) -> Mapping[str, Incoming]:
    """A checkpoint names its base by a place in the job's cache, which means nothing after a download."""
    if not contents.is_adapter:
        return contents.files
    config, base = read_description(contents.files, ADAPTER_CONFIG), contents.base
    is_repository = base.reference is not None and not base.reference.startswith("/")
    name = (base.reference or "").removeprefix(MODELSCOPE) if is_repository else None
    wanted = {"base_model_name_or_path": name, "revision": base.revision if is_repository else None}
    files = dict(contents.files)
    if any(config.get(key) != value for key, value in wanted.items()):
        files[ADAPTER_CONFIG] = _json_file(config | wanted)
    if base.fingerprint is not None:
        files[_BASE_RECORD] = _json_file({"fingerprint": base.fingerprint, "quantization_bit": base.quantization_bit})
    return files


def _json_file(value: object) -> Incoming:
    content = f"{json.dumps(value, indent=2)}\n".encode()
    return Incoming(len(content), lambda: [content])
