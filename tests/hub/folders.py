"""Model folders with real file formats and meaningless weights, for tests that load no model."""

import json
import struct

CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}


def safetensors(**tensors):
    header, data = {}, b""
    for name, content in tensors.items():
        header[name] = {"dtype": "U8", "shape": [len(content)], "data_offsets": [len(data), len(data) + len(content)]}
        data += content
    encoded = json.dumps(header).encode()
    return struct.pack("<Q", len(encoded)) + encoded + data


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def whole_model(folder, weights=b"weights", **config):
    return write_folder(folder, {"config.json": CONFIG | config, "model.safetensors": safetensors(w=weights)})


def adapter(folder, base=None, **more):
    config = {"r": 4, "lora_alpha": 8, "base_model_name_or_path": base}
    return write_folder(
        folder, {"adapter_config.json": config, "adapter_model.safetensors": safetensors(a=b"a"), **more}
    )
