"""Texts to flat ids, on the reference engine or on the fast one under the reference's eye."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tokenizers

from pretok_dagster.documents import offsets_of
from pretok_dagster.tokenizing.seams import cut_at_seams, has_seams
from pretok_dagster.tokenizing.tokenizer import EngineName, Tokenizer

CHECKED_SHARE = 0.005
_CHECKED_CHARS = 1000  # the reference is slower on longer texts, and shorter ones cost more to pick
_GOLDEN_STEP = 0.6180339887498949  # spreads any number of spots evenly
_REFERENCE_BATCH_CHARS = 2**18
_FAST_BATCH_CHARS = 2**16  # it copies a call's ids three times, so they should fit the processor's cache


class Flat(NamedTuple):
    """Text `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray

    def at(self, position: int) -> np.ndarray:
        return self.ids[self.offsets[position] : self.offsets[position + 1]]

    @classmethod
    def join(cls, pieces: Sequence[np.ndarray]) -> Flat:
        ids = np.concatenate(pieces) if len(pieces) else np.empty(0, np.uint32)
        return cls(ids, offsets_of([len(piece) for piece in pieces]))


class EngineMismatch(Exception):
    """The fast engine gave other ids than the reference. The shard is redone on the reference."""


class Engines:
    """Both engines of one tokenizer, each loaded on first use. A worker keeps one, with its warm caches."""

    def __init__(self, backend_json: str, id_dtype: npt.DTypeLike = np.uint32) -> None:
        self._json = backend_json
        self._id_dtype = id_dtype

    @cached_property
    def reference(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_str(self._json)

    @cached_property
    def fast(self) -> Any:
        import fastokens

        return fastokens.Tokenizer.from_json_str(self._json)

    @cached_property
    def _has_seams(self) -> bool:
        return has_seams(self.reference)

    @cached_property
    def lost_bytes(self) -> bytes:
        """The bytes that a byte-level vocabulary lacks. The reference drops them in silence."""
        model, splitter = self.reference.model, self.reference.pre_tokenizer
        if splitter is None or b"ByteLevel" not in splitter.__getstate__():
            return b""
        shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = [byte for byte in range(256) if byte not in shown]
        letters = {**{byte: chr(byte) for byte in shown}, **{byte: chr(256 + n) for n, byte in enumerate(hidden)}}
        return bytes(byte for byte, letter in letters.items() if model.token_to_id(letter) is None)

    def encode_reference(self, texts: Sequence[str], parse_special: bool) -> Flat:
        self.reference.encode_special_tokens = not parse_special
        pieces: list[np.ndarray] = []
        # Small batches: the reference holds about a hundred bytes for each token.
        for first, end in _batches(texts, _REFERENCE_BATCH_CHARS):
            encodings = self.reference.encode_batch_fast(list(texts[first:end]), add_special_tokens=False)
            pieces += (np.array(encoding.ids, np.uint32) for encoding in encodings)
        return Flat.join(pieces)

    def encode_fast(self, texts: Sequence[str], parse_special: bool) -> Flat:
        """Raises ValueError if it refuses one of the texts."""
        if (characters := sum(map(len, texts))) <= _FAST_BATCH_CHARS:
            return self._encode_whole(texts, parse_special)
        # Room that is never written takes no memory, and few texts have more tokens than characters.
        ids, offsets, filled = np.empty(characters, self._id_dtype), np.zeros(len(texts) + 1, np.int64), 0
        for first, pieces in self._calls(texts):
            flat = self._encode_whole(pieces, parse_special)
            if (end := filled + len(flat.ids)) > len(ids):
                ids.resize(end + end // 4, refcheck=False)
            ids[filled:end] = flat.ids
            offsets[first + 1 : first + 1 + len(pieces)] = filled + flat.offsets[1:]
            filled = end
        ids.resize(filled, refcheck=False)
        return Flat(ids, offsets)

    def _calls(self, texts: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
        """What the fast engine gets at a time, with the position of the text that it starts in."""
        for first, end in _batches(texts, _FAST_BATCH_CHARS):
            if len(last := texts[end - 1]) > _FAST_BATCH_CHARS and self._has_seams:
                yield first, texts[first : end - 1]
                yield from ((end - 1, [piece]) for piece in cut_at_seams(last, _FAST_BATCH_CHARS))
            else:
                yield first, texts[first:end]

    def _encode_whole(self, texts: Sequence[str], parse_special: bool) -> Flat:
        ids, offsets = self.fast.encode_batch_flat(list(texts), split_special_tokens=not parse_special)
        return Flat(np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.uint64).astype(np.int64))


def _batches(texts: Sequence[str], characters: int) -> Iterator[tuple[int, int]]:
    """The bounds of runs of texts. Only the last text of a run can take it past `characters`."""
    batch_of = offsets_of([len(text) for text in texts])[:-1] // characters
    return pairwise([*np.unique(batch_of, return_index=True)[1].tolist(), len(texts)])


class Encoder:
    """Encodes the texts of one block. `notes` collects what belongs in the block's ledger."""

    def __init__(self, tokenizer: Tokenizer, engines: Engines, engine: EngineName) -> None:
        self.tokenizer = tokenizer
        self.engines = engines
        self.engine = engine
        self.notes: Counter[str] = Counter()
        self._check_credit = 1.0

    def encode(self, texts: Sequence[str], parse_special: bool = False) -> Flat:
        """The ids of each text, with no BOS or EOS added. Special-token text stays text unless `parse_special`."""
        if self.engine == "reference":
            self._count_lost_bytes(texts)
            return self.engines.encode_reference(texts, parse_special)
        try:
            flat = self.engines.encode_fast(texts, parse_special)
        except ValueError:
            flat = Flat.join([self._encode_either(text, parse_special) for text in texts])
        self._spot_check(texts, flat, parse_special)
        return flat

    def _encode_either(self, text: str, parse_special: bool) -> np.ndarray:
        try:
            return self.engines.encode_fast([text], parse_special).ids
        except ValueError:
            self.notes["texts_refused_by_fast_engine"] += 1
            self._count_lost_bytes([text])
            return self.engines.encode_reference([text], parse_special).ids

    def _count_lost_bytes(self, texts: Sequence[str]) -> None:
        if lost := self.engines.lost_bytes:
            for data in map(str.encode, texts):
                self.notes["bytes_not_in_vocabulary"] += len(data) - len(data.translate(None, lost))

    def _spot_check(self, texts: Sequence[str], flat: Flat, parse_special: bool) -> None:
        """Compare a fixed share of the characters: short texts as they were encoded, long ones by an excerpt."""
        ends = offsets_of([len(text) for text in texts])[1:]
        if not len(ends) or not ends[-1]:
            return
        self._check_credit += ends[-1] * CHECKED_SHARE
        spot, samples, found = 0.0, [], []
        while self._check_credit > 0:
            spot = (spot + _GOLDEN_STEP) % 1
            character = int(spot * ends[-1])
            position = int(np.searchsorted(ends, character, side="right"))
            text, ids = texts[position], flat.at(position)
            if len(text) > _CHECKED_CHARS:
                start = max(0, len(text) - int(ends[position] - character) - _CHECKED_CHARS // 2)
                text = text[start : start + _CHECKED_CHARS]
                try:
                    ids = self.engines.encode_fast([text], parse_special).ids
                except ValueError:
                    ids = self.engines.encode_reference([text], parse_special).ids
            samples.append(text)
            found.append(ids)
            self._check_credit -= len(text)
            self.notes["characters_checked"] += len(text)
        if samples and not all(
            map(np.array_equal, Flat.join(found), self.engines.encode_reference(samples, parse_special))
        ):
            raise EngineMismatch
