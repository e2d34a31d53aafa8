"""Fetches what the cluster's tests need, since they have no route out: `python -m tests.cluster.prepare`."""

import os
import subprocess

from tests.engine.fixtures import TOKENIZER
from tests.frameworks.environment import frameworks_root

FETCH = f"from transformers import AutoTokenizer; AutoTokenizer.from_pretrained({TOKENIZER!r})"

if __name__ == "__main__":
    env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([frameworks_root() / "bin" / "python", "-c", FETCH], env=env, check=True)
