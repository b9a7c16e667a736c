"""A byte-level vocabulary writes each byte as one printable letter."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import tokenizers

_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _SHOWN]
BYTE_OF_LETTER = {chr(byte): byte for byte in _SHOWN} | {chr(256 + n): byte for n, byte in enumerate(_HIDDEN)}


def bytes_of(word: str) -> bytes:
    """Those that a word of the vocabulary stands for."""
    return bytes(BYTE_OF_LETTER.get(letter, 0) for letter in word)


class TokenBytes(dict[int, bytes]):
    """The bytes that each id stands for. Only the ids that turn up are looked up."""

    def __init__(self, reference: tokenizers.Tokenizer, spell: Callable[[str], bytes]) -> None:
        added = reference.get_added_tokens_decoder()
        super().__init__({id_: token.content.encode() for id_, token in added.items()})
        self._reference = reference
        self._spell = spell

    def __missing__(self, id_: int) -> bytes:
        self[id_] = self._spell(self._reference.id_to_token(id_) or "")
        return self[id_]

    def joined(self, ids: np.ndarray) -> bytes:
        """Those of all the ids, end to end. Python meets each different id only once."""
        encoded = pa.array(ids).dictionary_encode()
        spelled = pa.array(map(self.__getitem__, encoded.dictionary.to_numpy().tolist()), pa.large_binary())
        return bytes(spelled.take(encoded.indices).buffers()[2])
