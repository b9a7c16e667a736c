"""Token files: their ids, and the columns that say which of them to train."""

from pretok_dagster.records.kinds.pretokenized import LOSS_MASKS, OTHER_MASKS
from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import Survey, named
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape

_HARMLESS = ("special_tokens_mask", "token_type_ids", "position_ids", "seq_lengths")
_PROMPT_LENGTHS = ("prompt_len", "prompt_length", "answer_start_idx")
_HINT = "tokenized_with: …  # name the tokenizer that made these ids, and pretok checks it against the recipe's"


def read_masks(survey: Survey, found: Guess) -> None:
    """Any other list of numbers beside the ids may say what to train, in a way that pretok cannot know."""
    found.hints.append(_HINT)
    others = list(filter(survey.is_filled, survey.neighbours(found.used)))
    read_unasked = [name for name in others if name in ("labels", "attention_mask", *LOSS_MASKS)]
    found.used += read_unasked
    found.notes += [f"`{name}` says which tokens are trained." for name in read_unasked if name in LOSS_MASKS]

    columns = [name for name in others if survey.holds[name] == "whole numbers" and name not in read_unasked]
    if len(masks := named(OTHER_MASKS, columns)) == 1 and set(read_unasked).isdisjoint(LOSS_MASKS):
        found.use("loss_mask", masks[0])
        found.shape += (masks[0],)
        found.notes.append(f"`{masks[0]}` is read as `loss_mask`.")
    unknown = [name for name in columns if name not in found.used and names.plain(name) not in _HARMLESS]
    if {"labels", *LOSS_MASKS, *OTHER_MASKS}.isdisjoint(found.used):
        unknown += named(_PROMPT_LENGTHS, others)
    if unknown:
        raise UnknownShape(
            f"{names.listed(unknown)} may say what to train. Name a column of labels with `labels`, or one that has 1 "
            "for the tokens to train with `loss_mask`. `loss_mask: null` trains every token.",
            {**found.options, "loss_mask": "FIELD"},
        )
