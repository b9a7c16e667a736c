"""Searching documents for phrases. A phrase's tokens depend on what surrounds it, so their text is searched."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers.decoders import ByteLevel

from pretok_dagster.records.phrases import Phrases, fold, outline
from pretok_dagster.tokenizing.encoder import Flat
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


class TokenSearch:
    """Of one tokenizer and some named phrases. Where each id stands for some bytes, a table does the decoding."""

    def __init__(self, stored: StoredTokenizer, phrases: Sequence[tuple[str, str]]) -> None:
        engines, self._tokenizer = stored.engines, stored.tokenizer
        self._reference = reference = engines.reference
        self._bytes = self._outlines = None
        if engines.sentence_piece or isinstance(reference.decoder, ByteLevel):
            tokens = [engines.token_bytes[id_] for id_ in range(stored.tokenizer.vocab_size)]
            self._bytes = pa.array(tokens, pa.large_binary())
            self._outlines = pa.array(list(map(_outline_of_token, tokens)), pa.large_binary())
        # A chat template prints a tool's arguments as JSON.
        spellings = {*phrases, *((name, json.dumps(text)[1:-1]) for name, text in phrases)}
        if reference.normalizer or self._bytes is None:
            encoded = reference.encode_batch([text for _, text in phrases], add_special_tokens=False)
            for (name, text), ids in zip(phrases, (one.ids for one in encoded), strict=True):
                # What is left of a phrase that the vocabulary lacks would be found in other texts too.
                if self._tokenizer.unk_id not in ids and 2 * len(decoded := self._text(np.array(ids))) > len(text):
                    spellings.add((name, decoded))
        self._phrases = Phrases(sorted(spellings))

    def holders(self, texts: Flat) -> list[int]:
        """The positions of those that hold a phrase."""
        suspects: Sequence[int] = range(len(texts.offsets) - 1)
        if self._outlines is not None and len(texts.ids):
            _, offsets, data = self._outlines.take(texts.ids).buffers()
            view, edges = memoryview(data).cast("B"), np.frombuffer(offsets, np.int64)[texts.offsets].tolist()
            suspects = [at for at, (a, b) in enumerate(pairwise(edges)) if self._phrases.may_be_in(view[a:b])]
        return [at for at in suspects if self._phrases.within(self._text(texts.at(at)))]

    def in_own_order(self, ids: np.ndarray, fim: Mapping[str, Any]) -> np.ndarray:
        """An example of `fim` as prefix, middle and suffix, without its markers, BOS and EOS."""
        special = self._tokenizer.special_tokens
        ids = ids[int(ids[0] == self._tokenizer.bos_id) : len(ids) - int(ids[-1] == self._tokenizer.eos_id)]
        cuts = np.flatnonzero(np.isin(ids, [special[fim[key]] for key in ("prefix", "suffix", "middle") if key in fim]))
        if len(cuts) < 2:
            return ids
        *before, suffix, last = (ids[first + 1 : end] for first, end in pairwise([*cuts.tolist(), len(ids)]))
        return np.concatenate([*before, last, suffix])

    def _text(self, ids: np.ndarray) -> str:
        if self._bytes is None or not len(ids):
            return self._reference.decode(ids.tolist(), skip_special_tokens=False)
        _, offsets, data = self._bytes.take(ids).buffers()
        return data[: np.frombuffer(offsets, np.int64)[len(ids)]].to_pybytes().decode(errors="replace")


def _outline_of_token(token: bytes) -> bytes:
    with suppress(UnicodeDecodeError):  # unless it has only a part of some character
        token = fold(token.decode()).encode()
    return outline(token)
