"""One record's ids, parted into its prompt and its replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Parts(NamedTuple):
    """`record` is what was encoded, in the shape that TRL reads. `added` names the tokens that pretok put in."""

    prompt: np.ndarray
    replies: list[np.ndarray]
    record: dict[str, Any]
    added: Sequence[str] = ()


def shared_length(first: np.ndarray, others: Sequence[np.ndarray]) -> int:
    """How many ids at the start of `first` the others start with too."""
    length = len(first)
    for other in others:
        length = min(length, len(other))
        if first[:length].tobytes() != other[:length].tobytes():
            length = int(np.argmin(np.append(first[:length] == other[:length], False)))
    return length


def trl_record(prompt: Any, replies: Sequence[Any], label: bool | None) -> dict[str, Any]:
    if len(replies) == 1:
        return {"prompt": prompt, "completion": replies[0], "label": label}
    return {"prompt": prompt, **dict(zip(("chosen", "rejected"), replies, strict=False))}
