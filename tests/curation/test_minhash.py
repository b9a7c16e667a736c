import hashlib
from random import Random

import numpy as np
import pytest

from pretok_dagster.attributes.likeness import minhash
from pretok_dagster.attributes.likeness.shingles import folded, shingles
from tests.curation.similarity import edited, five_grams, jaccard, passage


def similarity(one, other):
    rows = minhash.signatures([[one], [other]])
    return minhash.similarities(rows[:1], rows[1:])[0]


def test_there_is_one_hash_for_each_distinct_5_gram():
    random = Random(0)
    # Long words that differ only late, or only in the order of their halves.
    words = ["a", "Á", "straße", "STRASSE", "abcdefgh12345678", "12345678abcdefgh", "abcdefgh12345679", "Ωμέγα"]
    texts = [random.choice([" ", ",\n", "_", "—"]).join(random.choices(words, k=count)) for count in range(1, 150)]
    owners, hashes = shingles([folded(text) for text in texts])
    grams = [five_grams(text) for text in texts]
    assert [len(set(hashes[owners == at])) for at in range(len(texts))] == list(map(len, grams))
    assert len(set(hashes)) == len(set().union(*grams))


@pytest.mark.parametrize("words", [12, 60, 1000])
def test_the_estimate_has_no_bias_and_is_usually_close(words):
    random = Random(0)
    texts = [passage(f"t{number}x", words) for number in range(100)]
    pairs = [(text, edited(text, 0.15, random)) for text in texts]
    errors = np.array([similarity(*pair) - jaccard(*pair) for pair in pairs])
    assert abs(errors.mean()) < 0.01
    assert errors.std() < 0.04


@pytest.mark.parametrize("text", [passage("w", 150), "".join(map(chr, range(0x4E00, 0x4F00)))], ids=["words", "han"])
def test_a_signature_depends_neither_on_neighbours_nor_on_pieces(text, monkeypatch):
    documents = [["first"], [], [text], ["…"], [text[:50], "last"]]
    together = minhash.signatures(documents)
    assert together.any(axis=1).tolist() == [True, False, True, False, True]
    monkeypatch.setattr(minhash, "_BATCH_BYTES", 200)
    assert np.array_equal(minhash.signatures(documents), together)


def test_stored_signatures_keep_their_meaning():
    """A change here needs a new `METHOD_VERSION`, or stored signatures would match no new one."""
    rows = minhash.signatures([[passage("w", 300)], ["Grüße, 世界のみなさん", "สวัสดีชาวโลก"]])
    assert (minhash.METHOD_VERSION, hashlib.sha256(rows.tobytes()).hexdigest()[:16]) == (2, "049b36bdf1cbc42b")
