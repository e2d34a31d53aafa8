"""`python -m trainshed_engine.export CONFIG.json`: merges an adapter into its base, and checks the result.

It writes `model/` in the output folder, and then `export.json`, without which the server publishes nothing.
"""

import gc
import shutil
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import entry
from .errors import JobError
from .model_source import Source, read_model_config
from .output import record_metrics, say
from .output_folder import write_json
from .portable import portable_config, rewrite

if TYPE_CHECKING:
    from .merging import Original

_ADAPTER_FILES = ("adapter_*", "value_head.*")
_STEPS = 3


def export(config: dict[str, Any]) -> None:
    output, trust = Path(config["output_dir"]), config["trust_remote_code"]
    folder, record = output / "model", output / "export.json"
    record.unlink(missing_ok=True)
    _make_empty(folder)
    base, source = Source.read(config["model"], trust_remote_code=trust).fetch(weights=True)
    dtypes = ["float32"] if config["adapter_only"] else _dtypes_to_try(config["dtype"], read_model_config(base))

    with entry.loading_libraries():
        from . import export_format
        from .merging import Original, agreement

        chat = export_format.trained_format(base, source.adapter or base, config["template"], trust_remote_code=trust)
    samples = export_format.sample_tokens(chat.tokenizer)
    original = Original(base, source.adapter, config["model"].get("quantization_bit") == 4, len(chat.tokenizer), trust)
    say(f"Running {'base plus adapter' if source.adapter else 'the model'} on {len(samples)} sample conversations.")
    tuned, bare = original.logits(samples)
    record_metrics({"step": 1, "total_steps": _STEPS})

    for dtype in dtypes:
        gc.collect()
        _make_empty(folder)
        exported = _copy_adapter(original, folder) if config["adapter_only"] else _merge(original, dtype, folder)
        export_format.save_format(chat, base, source.adapter or base, folder)
        export_format.check_saved_format(chat, folder, trust_remote_code=trust)
        record_metrics({"step": 2, "total_steps": _STEPS})
        gc.collect()
        found = agreement(dtype, exported.logits(samples)[0], tuned, bare)
        say(found.describe())
        if found.holds:
            break
    else:
        shutil.rmtree(folder)
        fix = "Export the adapter alone" if dtypes[-1] == "float32" else "Leave `dtype` out, or choose float32"
        raise JobError(f"The export does not answer as the original does, and is not published. {fix}.")

    if not config["adapter_only"]:
        (folder / "Modelfile").write_text(export_format.ollama_modelfile(chat), encoding="utf-8")
    for path in folder.iterdir():
        path.chmod(0o644)  # safetensors writes for the owner alone
    facts = {"tolerance": found.tolerance, "stop_tokens": export_format.stop_tokens(chat), "revision": source.revision}
    write_json(record, asdict(found) | facts)
    record_metrics({"step": _STEPS, "total_steps": _STEPS})


def _dtypes_to_try(wanted: str, model_config: dict[str, Any]) -> list[str]:
    if "quantization_config" in model_config:
        raise JobError("The base is stored quantized, and nothing can be merged into it. Export the adapter alone.")
    if wanted != "auto":
        return [wanted]
    stored = model_config.get("dtype") or model_config.get("torch_dtype")
    # 16 bits can round away most of what a faint adapter has learned.
    return [stored, "float32"] if stored in ("bfloat16", "float16") else ["float32"]


def _merge(original: "Original", dtype: str, folder: Path) -> "Original":
    say(f"{'Merging the adapter into its base' if original.adapter else 'Writing the model'}, in {dtype}.")
    model = original.merged(dtype)
    # A base's own settings may not pass the check that saving makes. They are copied as they are.
    model.generation_config = type(model.generation_config).from_model_config(model.config)
    model.save_pretrained(folder, max_shard_size="5GB")
    published = read_model_config(original.base)

    def as_published(saved: dict[str, Any]) -> dict[str, Any]:
        """The base's own spelling, which whatever reads the base can read."""
        if saved.get("architectures") != published.get("architectures") or "text_config" in saved:
            return portable_config(saved)
        changed = {name: saved[name] for name in ("vocab_size", "tie_word_embeddings") if name in saved}
        return portable_config(published | changed | {"dtype": dtype})

    rewrite(folder / "config.json", as_published)
    for path in original.base.iterdir():
        if path.is_file() and path.name.upper().startswith(("LICENSE", "NOTICE")):
            shutil.copyfile(path, folder / path.name)
    return replace(original, base=folder, adapter=None, is_4bit=False)


def _copy_adapter(original: "Original", folder: Path) -> "Original":
    for path in original.adapter.iterdir() if original.adapter else ():
        if path.is_file() and any(map(path.match, _ADAPTER_FILES)):
            shutil.copyfile(path, folder / path.name)
    return replace(original, adapter=folder)


def _make_empty(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)


if __name__ == "__main__":
    sys.exit(entry.run(export))
