"""One block of items to documents, with their index, the drops and the ledger. The same for every kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import Documents, counting_within, offsets_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.preference import cut_to, fit, is_paired, longest_sides, part_lengths
from pretok_dagster.core.reasons import DOCUMENTS_CUT, EMPTY, EQUAL_SIDES, MAX_DOCUMENT_TOKENS, OVERLONG
from pretok_dagster.core.schema import DETAILS, DROPS, INDEX, UNTRAINED, cast, id_dtype
from pretok_dagster.recipe.sources.base import Capped
from pretok_dagster.recipe.sources.preference import PromptedSource
from pretok_dagster.records.identities import identity_columns
from pretok_dagster.records.items import DroppedRecord, ItemReader, Parsed, ParsedBlock
from pretok_dagster.store.cuts import with_uncut
from pretok_dagster.tokenizing.encoder import Encoder
from pretok_dagster.tokenizing.kinds.item_encoder import Encoded, ItemEncoder

_Faults = list[tuple[str, str, np.ndarray]]
"""Each has a reason, its detail, and for each document whether it applies."""

_NO_ROOM = "`max_document_tokens` leaves nothing to train on."


@dataclass(frozen=True)
class TokenizedBlock:
    documents: Documents
    index: pa.Table
    drops: pa.Table
    ledger: Ledger
    missing_fields: dict[str, str]


class BlockTokenizer:
    """Of one source. `encoder` serves one block, whose notes it collects."""

    def __init__(self, reader: ItemReader, kind: ItemEncoder[Any, Any], encoder: Encoder) -> None:
        self._reader = reader
        self._options = reader.options
        self._kind = kind
        self._encoder = encoder

    def tokenize(self, block: ParsedBlock) -> TokenizedBlock:
        """Carries on the block's own drops and ledger."""
        encoded = self._kind.encode(block.items, self._encoder) if block.accepted else Encoded.nothing({})
        block.reject(encoded.dropped)
        accepted, ledger = block.accepted, block.ledger
        ledger.notes.update(self._encoder.notes)
        ledger.documents.taken_in, ledger.tokens.taken_in = len(accepted), encoded.tokens_in
        ledger.tokens.added, ledger.tokens.dropped = encoded.added, encoded.removed
        if encoded.counts is not None:
            ledger.documents.added["examples"] = int(encoded.counts.sum()) - len(accepted)
            accepted = block.accepted = [
                accepted[at] for at in np.arange(len(accepted)).repeat(encoded.counts).tolist()
            ]

        uncut = self._documents(encoded, accepted)
        documents, kept = self._cap(uncut, block)
        supervised = np.broadcast_to(encoded.supervised, len(accepted))[kept]
        index = self._index(documents, [accepted[position] for position in kept.tolist()], supervised, ledger)
        if encoded.counts is not None:
            _, kept_counts = np.unique(np.arange(len(encoded.counts)).repeat(encoded.counts)[kept], return_counts=True)
            index = index.append_column("sibling", pa.array(cast(counting_within(kept_counts), np.int32)))
        if is_paired(documents):
            index = index.append_column("longest", pa.array(cast(longest_sides(part_lengths(documents)), np.int32)))
        if ledger.notes[DOCUMENTS_CUT]:
            longest = longest_sides(part_lengths(uncut))[kept] if is_paired(uncut) else None
            index = with_uncut(index, uncut.lengths[kept], longest)
        ledger.documents.out, ledger.tokens.out = len(documents), len(documents.ids)
        drops = pa.Table.from_pylist([dict(zip(DROPS.names, drop, strict=True)) for drop in sorted(block.drops)], DROPS)
        return TokenizedBlock(documents, index, drops, ledger, block.missing_fields)

    def _documents(self, encoded: Encoded, accepted: list[Parsed]) -> Documents:
        ids, offsets = encoded.flat
        cutoffs = encoded.prefix_cutoffs
        if cutoffs is None:
            cutoffs = np.zeros(len(accepted), np.int32)
            if encoded.labels is not None:
                is_trained = encoded.labels != UNTRAINED
                is_first = is_trained.copy()  # of a run of trained tokens, or of a document
                is_first[1:] &= ~is_trained[:-1]
                starts = offsets[offsets < len(ids)]
                is_first[starts] = is_trained[starts]
                trained = np.append(np.flatnonzero(is_first), len(ids))
                cutoffs = np.minimum(trained[np.searchsorted(trained, offsets[:-1])], offsets[1:]) - offsets[:-1]
        names = self._reader.typed.keys
        kept = pa.MapArray.from_arrays(
            offsets_of(np.full(len(accepted), len(names))).astype(np.int32),
            pa.array(list(names) * len(accepted), pa.string()),
            pa.array([entry.optional[field] for entry in accepted for field in names.values()], pa.string()),
        )
        details = pa.Table.from_arrays([pa.array(cast(cutoffs, np.int32)), kept], schema=DETAILS)
        for name, values in encoded.details.items():
            details = details.append_column(name, values)
        return Documents(cast(ids, id_dtype(self._encoder.tokenizer.vocab_size)), offsets, encoded.labels, details)

    def _cap(self, documents: Documents, block: ParsedBlock) -> tuple[Documents, np.ndarray]:
        """Apply `max_document_tokens`, and drop what has no token or, once cut, nothing to train on."""
        ledger, lengths, everything = block.ledger, documents.lengths, np.arange(len(documents))
        if isinstance(self._options, PromptedSource):
            capped, faults = _capped_replies(documents, self._options)
        elif isinstance(self._options, Capped):
            capped, faults = _capped_sequences(documents, self._options)
        else:
            return documents, everything
        is_kept, cut = np.ones(len(documents), bool), capped < lengths
        for reason, detail, is_faulty in faults:
            if len(chosen := np.flatnonzero(is_faulty & is_kept)):
                block.drops += [DroppedRecord(block.accepted[at].line, reason, detail) for at in chosen]
                ledger.documents.dropped[reason] += len(chosen)
                ledger.tokens.dropped[reason] += int(lengths[chosen].sum())
                is_kept[chosen] = False
        if is_kept.all() and not cut.any():
            return documents, everything
        kept = np.flatnonzero(is_kept)
        ledger.tokens.dropped[MAX_DOCUMENT_TOKENS] += int((lengths - capped)[kept].sum())
        ledger.notes[DOCUMENTS_CUT] += int(cut[kept].sum())
        return cut_to(documents.take(kept), capped[kept]), kept

    def _index(self, documents: Documents, accepted: list[Parsed], supervised: np.ndarray, ledger: Ledger) -> pa.Table:
        trained = documents.trained_counts()
        if self._options.family != "prompt":
            ledger.notes["documents_untrained"] += int((trained == 0).sum())
        group_by, (hashes, keys) = self._reader.group_by, identity_columns(self._reader, accepted, ledger)
        columns = [
            cast(documents.lengths, np.int32),
            cast(trained, np.int32),
            supervised,
            [entry.optional[group_by] for entry in accepted] if group_by else [None] * len(accepted),
            hashes,
            [entry.line for entry in accepted],
        ]
        index = pa.table(dict(zip(INDEX.names, columns, strict=True)), INDEX)
        for name, values in keys.items():
            index = index.append_column(name, pa.array(values, pa.uint64()))
        return index


def _capped_sequences(documents: Documents, options: Capped) -> tuple[np.ndarray, _Faults]:
    lengths = documents.lengths
    capped = np.minimum(lengths, options.max_document_tokens or lengths)
    useless = capped < lengths
    if useless.any():
        useless &= documents.take(np.arange(len(documents)), 0, capped).trained_counts() == 0
    return capped, [(EMPTY, "the text has no token.", lengths == 0), (OVERLONG, _NO_ROOM, useless)]


def _capped_replies(documents: Documents, options: PromptedSource) -> tuple[np.ndarray, _Faults]:
    if not len(documents):
        return documents.lengths, []
    lengths, has_no_room, has_equal_sides = fit(documents, options.family, options.max_document_tokens)
    needed = {"prompt": [0], "feedback": [1], "preference": [1, 2]}[options.family]
    capped = lengths.sum(axis=1)
    return capped, [
        (OVERLONG, "the prompt alone fills `max_document_tokens`.", has_no_room),
        (EQUAL_SIDES, "its chosen and rejected replies are the same.", has_equal_sides & (capped == documents.lengths)),
        (EQUAL_SIDES, "its replies are the same once `max_document_tokens` has cut them.", has_equal_sides),
        (EMPTY, "the text has no token.", (lengths[:, needed] == 0).any(axis=1)),
    ]
