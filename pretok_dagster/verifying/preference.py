"""What `transformers` says of a prompt and its replies, against the parts of a stored document."""

from collections.abc import Callable
from dataclasses import dataclass

from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.inspecting.traced_rows import Row


@dataclass(frozen=True)
class ExpectedSides:
    """`sides` has the ids of the prompt with each reply, or of the prompt alone. `limit` is `max_document_tokens`.

    `transformers` does not say where a reply starts or ends. The prompt has a length in `prompt_lengths`, and a side
    may lack an end that `is_trailer` knows for the template's own.
    """

    sides: list[list[int]]
    prompt_lengths: range
    label: bool | None
    limit: int | None
    is_trailer: Callable[[list[int]], bool] = lambda ids: False

    def difference(self, document: Row) -> str | None:
        prompt, *replies = (ids.tolist() for ids in document.parts.values())
        if len(prompt) not in self.prompt_lengths:
            return (
                f"the prompt has {len(prompt):,} tokens in the shard, but transformers gives {self.prompt_lengths[0]:,}"
            )
        if document.label != self.label:
            return "its label in the shard is not the record's"
        if document.labels.tolist() != [UNTRAINED] * len(prompt) + document.ids[len(prompt) :].tolist():
            return "the shard trains other tokens than those of the replies"
        for name, reply, right in zip(
            list(document.parts)[-len(self.sides) :], replies or [[]], self.sides, strict=True
        ):
            ids, rest = prompt + reply, right[len(prompt) + len(reply) : self.limit]
            if len(ids) > len(right[: self.limit]) or (rest and not self.is_trailer(right[len(ids) :])):
                return f"the shard has {len(ids):,} tokens through `{name}`, but transformers gives {len(right):,}"
            for at, (id_, expected) in enumerate(zip(ids, right, strict=False)):
                if id_ != expected:
                    return f"token {at:,} through `{name}` is {id_} in the shard, but transformers gives {expected}"
        return None


def common_start(first: list[int], others: list[list[int]]) -> int:
    for at, id_ in enumerate(first):
        if any(other[at : at + 1] != [id_] for other in others):
            return at
    return len(first)
