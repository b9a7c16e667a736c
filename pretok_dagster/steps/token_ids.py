"""Whether a token file's ids seem to be the tokenizer's, where `tokenized_with` does not say."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import tokenizers

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.shards import ShardUse, load_shard, read_documents
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

_FEWEST_TOKENS = 2000
_SAMPLE_TOKENS = 2**14
_WINDOW = 256
_MOST_FILES = 32
_LEAST_SHARE = 0.985
"""Of a tokenizer's own ids over 99% come back, even with a seam in each line. Of another's, mostly under 98% do."""


def check_ids(store: Folder, uses: Sequence[ShardUse], stored: StoredTokenizer) -> list[str]:
    """The warnings. Raises `DataError` if too few of a sample come back when it is decoded and encoded again."""
    reference, name = stored.engines.reference, stored.tokenizer.name
    added = np.array(list(reference.get_added_tokens_decoder()), np.int64)
    runs = [run for documents, tokens in _sample(store, uses) for run in _runs(documents, tokens, added)]
    total = sum(map(len, runs))
    if total < _FEWEST_TOKENS or reference.decoder is None:
        return [f"nothing says that its ids are those of {name}. Name their tokenizer with `tokenized_with`."]
    lost = [_lost(reference, run) for run in runs]
    if (share := 1 - sum(lost) / total) >= _LEAST_SHARE:
        return []
    text = reference.decode(runs[int(np.argmax(lost))])
    raise DataError(
        printable(
            f"its ids do not seem to be those of {name}: only {share:.1%} of {total:,} came back when they were "
            f"decoded and encoded again. They read as {quote(text)}.\nUse the tokenizer that made them, and name it "
            "with `tokenized_with`. `check_ids: false` accepts them as they are."
        )
    )


def _sample(store: Folder, uses: Sequence[ShardUse]) -> Iterator[tuple[Documents, int]]:
    """Parts of files that are spread over the source, each with how many tokens to take from it."""
    uses = [use for use in uses if use.tokens]
    uses = uses[:: -(-len(uses) // _MOST_FILES)]
    total = sum(use.tokens for use in uses)
    for use in uses:
        wanted = _SAMPLE_TOKENS * use.tokens // total
        for part in load_shard(store, use.key).parts:
            if tokens := min(wanted, part.ledger.tokens.out):
                wanted -= tokens
                yield read_documents(store, use.key, part), tokens


def _runs(documents: Documents, tokens: int, added: np.ndarray) -> Iterator[list[int]]:
    """Stretches of ordinary ids within one document, from evenly spaced windows."""
    ids, offsets = documents.ids, documents.offsets
    edges = np.linspace(0, len(ids), -(-tokens // _WINDOW) + 1).astype(np.int64).tolist()
    for start, limit in pairwise(edges):
        end = min(limit, start + _WINDOW)
        marks = start + np.flatnonzero(np.isin(ids[start:end], added))
        cuts = np.unique(np.concatenate([[start, end], offsets[(offsets > start) & (offsets < end)], marks, marks + 1]))
        yield from (ids[first:last].tolist() for first, last in pairwise(cuts.tolist()) if ids[first] not in added)


def _lost(reference: tokenizers.Tokenizer, ids: list[int]) -> int:
    """How many do not come back, for another reason than those that the right tokenizer has.

    Ids that a model sampled, or that meet at a seam, come back merged into fewer, or parted anew at white space. The
    ends of a run may lie inside a word or a character.
    """
    again = reference.encode(reference.decode(ids), add_special_tokens=False).ids
    return sum(
        end - start
        for change, start, end, first, last in SequenceMatcher(None, ids, again, autojunk=False).get_opcodes()
        if change == "replace"
        and last - first >= end - start
        and 0 < start < end < len(ids)
        and reference.decode(ids[start : start + 1]).strip()
    )
