"""Texts to flat ids, on the reference engine or on the fast one under the reference's eye."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tokenizers

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.tokenizer import EngineName, Tokenizer
from pretok_dagster.executor.memory import release_memory
from pretok_dagster.tokenizing import byte_level, sentence_piece
from pretok_dagster.tokenizing.admission import reason_to_refuse
from pretok_dagster.tokenizing.byte_level import TokenBytes
from pretok_dagster.tokenizing.leading_space import without_leading_space
from pretok_dagster.tokenizing.lost_text import LostText
from pretok_dagster.tokenizing.plain_text import BREAK, PlainEncoding, PlainTextEncoder
from pretok_dagster.tokenizing.seams import cut_at_seams, has_seams
from pretok_dagster.tokenizing.sentence_piece import SentencePiece
from pretok_dagster.tokenizing.spot_check import EngineMismatch as EngineMismatch
from pretok_dagster.tokenizing.spot_check import SpotCheck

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


class Engines:
    """Both engines of one tokenizer, each loaded on first use. A worker keeps one, with its warm caches."""

    def __init__(self, backend_json: str, id_dtype: npt.DTypeLike = np.uint32) -> None:
        self._json = backend_json.encode()  # half the size
        self._id_dtype = id_dtype

    @cached_property
    def reference(self) -> tokenizers.Tokenizer:
        reference = tokenizers.Tokenizer.from_buffer(self._json)
        release_memory()  # Loading takes several times what an engine keeps.
        return reference

    @cached_property
    def decoder(self) -> tokenizers.Tokenizer:
        """For ids to text only. That needs no merges, which come last in the JSON and take most of the loading."""
        before, merges, _ = self._json.rpartition(b',"merges":[')
        if not merges or "reference" in vars(self):
            return self.reference
        return tokenizers.Tokenizer.from_buffer(before + merges + b"]}}")

    @cached_property
    def fast(self) -> Any:
        import fastokens

        family, backend_json = self.sentence_piece, self._json.decode()
        fast = fastokens.Tokenizer.from_json_str(family.for_fast_engine(backend_json) if family else backend_json)
        del backend_json
        release_memory()
        return fast

    @cached_property
    def refusal(self) -> str | None:
        """Why the fast engine may not serve."""
        return reason_to_refuse(self)

    @cached_property
    def sentence_piece(self) -> SentencePiece | None:
        # Where it can, the reference is loaded last: it then fits into the memory that loading the other left free.
        return None if b'"ByteLevel"' in self._json else SentencePiece.of(self.reference)

    @cached_property
    def _cut_at_seams(self) -> Callable[[str, int], Iterator[str]] | None:
        if family := self.sentence_piece:
            return family.cut_at_seams if family.has_seams else None
        return cut_at_seams if has_seams(self.reference) else None

    @cached_property
    def plain_text(self) -> PlainTextEncoder:
        return PlainTextEncoder(self.reference)

    @cached_property
    def continuing(self) -> Engines | None:
        """Those that put no space before a text, or None if these put none."""
        backend_json = without_leading_space(self.reference)
        return Engines(backend_json, self._id_dtype) if backend_json else None

    @cached_property
    def drops_trailing_space(self) -> bool:
        both = self.encode_reference(["a", "a "], False)
        return np.array_equal(both.at(0), both.at(1))

    @cached_property
    def token_bytes(self) -> TokenBytes:
        return TokenBytes(self.reference, sentence_piece.bytes_of if self.sentence_piece else byte_level.bytes_of)

    @cached_property
    def lost_text(self) -> LostText:
        return LostText(self.reference)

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
            if len(last := texts[end - 1]) > _FAST_BATCH_CHARS and self._cut_at_seams:
                yield first, texts[first : end - 1]
                yield from ((end - 1, [piece]) for piece in self._cut_at_seams(last, _FAST_BATCH_CHARS))
            else:
                yield first, texts[first:end]

    def _encode_whole(self, texts: Sequence[str], parse_special: bool) -> Flat:
        if self.sentence_piece:
            texts = self.sentence_piece.opened(texts, parse_special)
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
        self._spot_checks = {engines: SpotCheck(engines)}

    def continuing(self) -> Encoder:
        """For texts that continue others, and so get no space in front."""
        if (engines := self.engines.continuing) is None:
            return self
        encoder = copy(self)
        encoder.engines = engines
        if self.engine == "fast" and engines.refusal:
            encoder.engine = "reference"
        self._spot_checks.setdefault(engines, SpotCheck(engines))
        return encoder

    def unnoted(self) -> Encoder:
        """For trials whose ids are not stored, and so belong in no ledger."""
        encoder = copy(self)
        encoder.notes = Counter()
        return encoder

    def encode(self, texts: Sequence[str], parse_special: bool = False) -> Flat:
        """The ids of each text, with no BOS or EOS added. Special-token text stays text unless `parse_special`."""
        flat = self._encode_on_engine(texts, parse_special)
        if self.tokenizer.forgeable_ids and not parse_special and np.isin(flat.ids, self.tokenizer.forgeable_ids).any():
            flat = Flat.join([self._unforged(flat.at(position), True)[0] for position in range(len(texts))])
        self.count_unknown(flat.ids, texts if parse_special else ())
        return flat

    def encode_covered(self, covered: str, bounds: Sequence[int] = ()) -> PlainEncoding:
        """A text that `Shield` has covered. `bounds` are positions in it, to be carried over."""
        encoding = self.engines.plain_text.encode(covered, bounds)
        ids, origins = self._unforged(encoding.ids, encoding.is_text)
        is_text = encoding.is_text[origins]
        self._count_lost_bytes([covered.replace(BREAK, "")])
        self.count_unknown(ids[is_text], ())
        return encoding._replace(ids=ids, offsets=encoding.offsets[origins], is_text=is_text)

    def count_unknown(self, ids: np.ndarray, parsed_texts: Sequence[str]) -> None:
        """An `<unk>` that one of `parsed_texts` spells out stands for no lost text."""
        if (unk_id := self.tokenizer.unk_id) is not None and (count := int(np.count_nonzero(ids == unk_id))):
            spelling = self.engines.reference.id_to_token(unk_id) or "<unk>"
            self.notes["unknown_tokens"] += max(0, count - sum(text.count(spelling) for text in parsed_texts))

    def _unforged(self, ids: np.ndarray, is_text: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        """The ids with each special one that came from text split up, and for each the position that it came from."""
        forged = np.isin(ids, self.tokenizer.forgeable_ids) & is_text
        if not forged.any():
            return ids, np.arange(len(ids))
        self.notes["special_ids_from_text"] += 1
        pieces = [[id_] for id_ in ids.tolist()]
        for position in np.flatnonzero(forged).tolist():
            model = self.engines.reference.model
            word = model.id_to_token(pieces[position][0])
            pieces[position] = [token.id for part in (word[:1], word[1:]) for token in model.tokenize(part)]
        origins = np.repeat(np.arange(len(ids)), [len(piece) for piece in pieces])
        return np.fromiter(chain.from_iterable(pieces), ids.dtype), origins

    def _encode_on_engine(self, texts: Sequence[str], parse_special: bool) -> Flat:
        if self.engine == "reference":
            self._count_lost_bytes(texts)
            return self.engines.encode_reference(texts, parse_special)
        try:
            flat = self.engines.encode_fast(texts, parse_special)
        except ValueError:
            flat = Flat.join([self._encode_either(text, parse_special) for text in texts])
        self.notes["characters_checked"] += self._spot_checks[self.engines].check(texts, flat, parse_special)
        return flat

    def _encode_either(self, text: str, parse_special: bool) -> np.ndarray:
        try:
            return self.engines.encode_fast([text], parse_special).ids
        except ValueError:
            self.notes["texts_refused_by_fast_engine"] += 1
            self._count_lost_bytes([text])
            return self.engines.encode_reference([text], parse_special).ids

    def _count_lost_bytes(self, texts: Sequence[str]) -> None:
        if self.tokenizer.unk_id is None and (size := self.engines.lost_text.size(texts)):
            self.notes["bytes_not_in_vocabulary"] += size
