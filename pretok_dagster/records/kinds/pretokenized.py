"""`pretokenized`: other tools' token files, checked as far as that needs no vocabulary."""

from contextlib import suppress
from typing import Any, NamedTuple

import jiter
import numpy as np

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.reasons import EMPTY, NOTHING_TRAINED
from pretok_dagster.core.safe_text import quote
from pretok_dagster.core.schema import UNTRAINED, cast
from pretok_dagster.reading.records import MISSING, Fields, find
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.records.content import SEPARATOR, Identity, Words
from pretok_dagster.records.kinds.parser import Parser

LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
"""Read unasked. As in TRL, a token is trained where all that a record has are 1."""
OTHER_MASKS = (
    *("assistant_mask", "assistant_tokens_mask", "completion_masks", "loss_masks", "label_mask", "labels_mask"),
    *("response_mask", "target_mask", "train_mask", "action_mask", "loss_weight", "loss_weights"),
)
"""Their meaning differs from tool to tool, so the recipe must name one or rule them out."""

_REVISION = 2
"""Shards from before it may hold a packed row as one document, or part the copies of a row by their labels."""
_ABSENT = object()


class Tokens(NamedTuple):
    """`stored_length` is that of the row in the file, of which `padding` was taken off."""

    ids: np.ndarray
    labels: np.ndarray | None
    stored_length: int
    padding: int
    is_packed: bool


class TokenParser(Parser[TokenSource, Tokens]):
    def __init__(self, options: TokenSource) -> None:
        super().__init__(options)
        self._set_keys = options.model_fields_set & {"labels", "loss_mask", "attention_mask"}
        self._required = set(options.model_dump(include=self._set_keys).values())
        self._labels = None if options.labels == options.loss_mask else options.labels
        if "loss_mask" in self._set_keys:
            self._masks, self._other_masks = [options.loss_mask] if options.loss_mask else [], []
        else:
            self._masks = [name for name in LOSS_MASKS if name != options.labels]
            self._other_masks = list(OTHER_MASKS)

    def columns(self) -> list[str]:
        names = [self.options.input_ids, self._labels, self.options.attention_mask, *self._masks, *self._other_masks]
        return [*filter(None, names), "seq_lengths", "position_ids"]

    def depends_on(self) -> dict[str, Any]:
        return {"revision": _REVISION, "required": sorted(self._set_keys), "loss_masks": self._masks}

    def parse(self, fields: Fields) -> Tokens:
        ids = _whole_numbers(find(fields, self.options.input_ids), self.options.input_ids)
        real = self._unpadded(ids, fields)
        if not len(ids[real]):
            raise Dropped(EMPTY)
        labels = self._read_labels(ids, fields, real)
        if labels is not None and self.options.untrained == "drop" and (labels == UNTRAINED).all():
            raise Dropped(NOTHING_TRAINED)
        packed_by = _shows_packing(fields, real)
        if packed_by and not self.options.allow_packed:
            raise BadRow(
                f"`{packed_by}` shows several documents in this row, which would be trained as one. Use the file from "
                "before it was packed, or set `allow_packed: true`."
            )
        return Tokens(ids[real], labels, len(ids), real.start + len(ids) - real.stop, bool(packed_by))

    def identity(self, item: Tokens) -> Identity:
        """Copies that differ in their labels fall on one side."""
        ids = item.ids.tobytes()
        unlabelled = SEPARATOR + ids + ids
        return (
            Identity(unlabelled)
            if item.labels is None
            else Identity(SEPARATOR + ids + item.labels.tobytes(), unlabelled)
        )

    def words(self, item: Tokens) -> Words:
        raise TypeError("Only a tokenizer can give the text of token ids; use `tokenizing.item_texts`.")

    def _find(self, fields: Fields, column: str | None) -> Any:
        return _ABSENT if column is None else find(fields, column, MISSING if column in self._required else _ABSENT)

    def _unpadded(self, ids: np.ndarray, fields: Fields) -> slice:
        column = self.options.attention_mask
        if column is None or (value := self._find(fields, column)) is _ABSENT:
            return slice(0, len(ids))
        mask = self._mask(value, column, ids)
        real = np.flatnonzero(mask)
        if not len(real):
            return slice(0, 0)
        if real[-1] - real[0] + 1 != len(real):
            hole = real[0] + np.argmin(mask[real[0] :])
            raise BadRow(f"`{column}` has a hole at position {hole}; padding belongs at the ends.")
        return slice(real[0], real[-1] + 1)

    def _read_labels(self, ids: np.ndarray, fields: Fields, real: slice) -> np.ndarray | None:
        """Those of the tokens that are no padding, or None where the record says nothing of them."""
        given = self._labels_and_masks(fields)
        if not given:
            self._refuse_other_masks(fields)
            return None
        has_labels = self._labels in given
        labels = ids[real]
        for column, value in given.items():
            if column == self._labels:
                labels = self._checked_labels(value, column, ids, real)
                continue
            mask = self._mask(value, column, ids)[real]
            if has_labels and not self.options.loss_mask and (disputed := ~mask & (labels != UNTRAINED)).any():
                raise BadRow(
                    f"`{self._labels}` trains position {real.start + disputed.argmax()}, where `{column}` is 0. "
                    f"Set `loss_mask: {column}` to obey the mask too, or `loss_mask: null` to ignore it."
                )
            labels = np.where(mask, labels, np.int32(UNTRAINED))
        return labels

    def _labels_and_masks(self, fields: Fields) -> dict[str, Any]:
        """By column, labels first. A table that joins two sorts of rows has nulls in the other sort's column."""
        found = {column: self._find(fields, column) for column in (self._labels, *self._masks) if column}
        present = {column: value for column, value in found.items() if value is not _ABSENT}
        filled = {column: value for column, value in present.items() if column in self._required or _is_filled(value)}
        return filled or present

    def _refuse_other_masks(self, fields: Fields) -> None:
        for column in self._other_masks:
            if _is_filled(fields.get(column)):
                raise BadRow(
                    f"`{column}` may say which tokens to train. Set `loss_mask: {column}` if it has 1 for those, "
                    "or `loss_mask: null` to train every token."
                )

    def _checked_labels(self, value: Any, column: str, ids: np.ndarray, real: slice) -> np.ndarray:
        labels = self._beside(value, column, ids)
        trained = labels[real] != UNTRAINED
        if self.options.check_labels and (wrong := trained & (labels[real] != ids[real])).any():
            at = real.start + wrong.argmax()
            raise BadRow(
                f"`{column}` holds the id {labels[at]} at position {at}, where `{self.options.input_ids}` has "
                f"{ids[at]}; a label is its token's id or -100. {_likely_cause(labels, ids, real, column)} "
                "`check_labels: false` accepts such labels."
            )
        return labels[real]

    def _beside(self, value: Any, column: str, ids: np.ndarray) -> np.ndarray:
        values = _whole_numbers(value, column)
        if len(values) != len(ids):
            raise BadRow(f"`{column}` has {len(values)} items, but `{self.options.input_ids}` has {len(ids)}.")
        return values

    def _mask(self, value: Any, column: str, ids: np.ndarray) -> np.ndarray:
        values = self._beside(value, column, ids)
        mask = values.astype(bool)
        if len(others := values[values != mask]):
            raise BadRow(f"`{column}` holds {others[0]}; expected 0 or 1.")
        return mask


def _shows_packing(fields: Fields, real: slice) -> str | None:
    """The column by which a second document starts among the tokens that are no padding."""
    lengths, positions = fields.get("seq_lengths"), fields.get("position_ids")
    if _is_list(lengths):
        lengths = _whole_numbers(lengths, "seq_lengths")
        lengths = lengths[lengths > 0]
        if len(lengths) > 1 and lengths[0] < real.stop - real.start:
            return "seq_lengths"
    if _is_list(positions) and (np.diff(_whole_numbers(positions, "position_ids")[real]) <= 0).any():
        return "position_ids"
    return None


def _is_list(value: Any) -> bool:
    return value.lstrip().startswith("[") if isinstance(value, str) else isinstance(value, list | np.ndarray)


def _likely_cause(labels: np.ndarray, ids: np.ndarray, real: slice, column: str) -> str:
    own, tokens = labels[real], ids[real]
    if np.isin(own, (0, 1)).all():
        return f"It looks like a mask: if 1 marks the tokens to train, set `loss_mask: {column}` in place of `labels`."
    # The label at one end is that of a token outside the row.
    for some_labels, neighbours in ((own[:-1], tokens[1:]), (own[1:], tokens[:-1])):
        trained = some_labels != UNTRAINED
        if trained.any() and (some_labels == neighbours)[trained].all():
            return (
                "The labels look shifted by one, and a trainer shifts them again. Save them unshifted, or set "
                "`labels: null` to ignore them."
            )
    fillers = np.unique(own[(own != tokens) & (own != UNTRAINED)])
    if len(fillers) == 1:
        return f"If {fillers[0]} marks the tokens not to train, save -100 in its place."
    return "Is it the right column?"


def _is_filled(value: Any) -> bool:
    return bool(value) if isinstance(value, str) else value is not None


def _whole_numbers(value: Any, column: str) -> np.ndarray:
    if isinstance(value, str):
        # A CSV cell holds its list as JSON.
        with suppress(ValueError):
            value = jiter.from_json(value.encode())
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, int | float):
                raise BadRow(f"`{column}` holds {'null' if item is None else quote(item)}; expected whole numbers.")
        numbers = np.array(value)
        if numbers.dtype == object:
            raise BadRow(f"`{column}`: {quote(max(value, key=abs))} does not fit int32.")
        value = numbers
    if not isinstance(value, np.ndarray):
        raise BadRow(f"`{column}` is {'null' if value is None else quote(value)}; expected a list of whole numbers.")
    try:
        return cast(value, np.int32)
    except ValueError as error:
        raise BadRow(f"`{column}`: {error}.") from None


PARSER = TokenParser
