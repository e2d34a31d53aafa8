"""Spares a job the imports and the hashing that its libraries would do for nothing. No result changes."""

import os
import sys


def import_quantizer_only_when_used() -> None:
    """For every adapter, peft imports bitsandbytes, and so torch's compiler, to ask whether a layer is one of its own:
    an eighth of the start. A model that has such a layer has imported it already."""
    from peft.tuners.lora import model

    model.is_bnb_available = model.is_bnb_4bit_available = lambda: "bitsandbytes" in sys.modules


def skip_text_scoring() -> None:
    """It imports jieba, nltk and so scipy.stats, which only `predict_with_generate` uses: a tenth of the start."""
    import transformers
    from llamafactory.extras import packages

    transformers.utils.is_nltk_available = lambda: False
    packages.is_jieba_available = packages.is_rouge_available = lambda: False


def skip_dataset_fingerprints() -> None:
    """To name a file in a cache that ends with the process, `datasets` hashes the whole tokenizer for every dataset."""
    from datasets import arrow_dataset

    arrow_dataset.update_fingerprint = lambda *_: os.urandom(8).hex()
