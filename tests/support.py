"""Helpers that tests of several packages share."""

import functools
import json
from pathlib import Path

import pytest

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
XLMR = "FacebookAI/xlm-roberta-base"
ROOT = Path(__file__).parents[1]


def public_data(relative):
    """A path in the public data beside the checkout. Skips the test where that is absent."""
    path = ROOT.parent / "shared" / "data" / relative
    if not path.exists():
        pytest.skip(f"the public data is not beside the checkout: no {relative}")
    return path


@functools.cache
def oracle(name):
    """The tokenizer of record. Shared between tests: do not change it."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def plain_ids(name, text):
    return oracle(name)(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def spy_on(monkeypatch, annotator):
    """A list that gains a file's name for each block of it that this process annotates."""
    annotate, files = annotator.annotate, []
    monkeypatch.setattr(
        annotator, "annotate", lambda own, batch: files.append(batch.places.name) or annotate(own, batch)
    )
    return files
