"""Checkpoints in the real file formats, written without torch."""

import io
import json
import zipfile


def archive(size=100):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr("data.pkl", b"x" * size)
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"__metadata__": {}, "w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(16)


def trainer_files(step, ranks=1):
    """In the order in which the Trainer writes them."""
    random_states = ["rng_state.pth"] if ranks == 1 else [f"rng_state_{rank}.pth" for rank in range(ranks)]
    return {
        "adapter_model.safetensors": safetensors(),
        **dict.fromkeys(["training_args.bin", "optimizer.pt", "scheduler.pt", *random_states], archive()),
        "trainer_state.json": json.dumps({"global_step": step}).encode(),
    }


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
