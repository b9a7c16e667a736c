"""Tokenize the samples as a build would, to learn what else the recipe needs."""

import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, get_args

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.reading.records import Record
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.sources.base import TrainingSource
from pretok_dagster.recipe.sources.prompt_completion import Eval
from pretok_dagster.recipe.sources.registry import SOURCE_MODELS
from pretok_dagster.recipe.sources.turns import ChatPart
from pretok_dagster.records.items import ItemReader
from pretok_dagster.scaffold.guessing.fields import walk
from pretok_dagster.scaffold.guessing.grouping import Group
from pretok_dagster.scaffold.guessing.recipe_text import flow
from pretok_dagster.scaffold.guessing.record_samples import spread
from pretok_dagster.scaffold.guessing.traits import Traits
from pretok_dagster.scaffold.guessing.turns import turns_in
from pretok_dagster.tokenizing.block import BlockTokenizer, TokenizedBlock
from pretok_dagster.tokenizing.encoder import Encoder, Engines
from pretok_dagster.tokenizing.kinds.item_encoder import encoder_for
from pretok_dagster.tokenizing.origin_lookup import find_origin
from pretok_dagster.tokenizing.resolving import Changes

CHATML = Path(__file__).with_name("chatml.jinja")
CHATML_TOKENS = ["<|im_start|>", "<|im_end|>"]

_LARGEST_RECORD_BYTES = 2**17
_FILES_TRIED = 10
_RECORDS_DECODED = 5
_TOKENS_DECODED = 30


class Outcome(NamedTuple):
    """Of the `tried` records, `faults` describes the bad rows, and `untrained` counts those with no label.

    `bad_share` is the share of all records read that are like the bad ones.
    """

    faults: list[str]
    tried: int
    untrained: int
    bad_share: float


class Trial:
    """Raises `RecipeError` if the tokenizer, a Hub id or a whole path, cannot be loaded."""

    def __init__(self, tokenizer: str, revision: str | None = None) -> None:
        # In a folder of its own, so that the user's gets no lock file yet.
        with TemporaryDirectory() as folder:
            text = flow({"tokenizer": tokenizer, "sources": {"any": {"kind": "text", "files": "."}}})
            recipe = parse_recipe(text, Path(folder, "pretok.yaml"))
            self._origin = find_origin(recipe, Lock(recipe), tokenizer, revision)
        self.change([], None)

    def lack_for(self, groups: list[Group]) -> str | None:
        """What keeps the tokenizer's own chat template from serving these groups."""
        chats = [group for group in groups if _has_turns(group)]
        templates = self._tokenizer.chat_templates
        if any(map(self.lacks_template_for, chats)):
            return "has no chat template"
        for group in chats:
            for name in group.options.get("template_fields", ()):
                if not re.search(rf"\b{name}\b", templates["default"]):
                    return f"has a chat template that does not print `{name}`"
            if unprinted := self._unprinted(group):
                return f"has a chat template that leaves out part of a chat ({unprinted.partition('. ')[0]})"
        return None

    def _unprinted(self, group: Group) -> str | None:
        """The first fault that is gone once the template may leave any part out."""
        if not (faults := self.run(group).faults):
            return None
        others = self.run(group, allow_unprinted=list(get_args(ChatPart))).faults
        return next((fault for fault in faults if fault not in others), None)

    def lacks_template_for(self, group: Group) -> bool:
        return _has_turns(group) and "default" not in self._tokenizer.chat_templates

    def use_chatml(self) -> list[str]:
        """The tokens that had to be added for it."""
        added = [token for token in CHATML_TOKENS if token not in self._tokenizer.special_tokens]
        self.change(added, CHATML.read_text("utf-8"))
        return added

    def adjust(self, group: Group) -> list[str]:
        """Try the group, and have it skip bad rows if they are few. Returns warnings."""
        faults, tried, untrained, bad_share = self.run(group)
        warnings = []
        if untrained and untrained == tried - len(faults):
            warnings.append(
                "no token that was read is trained, and a mixture with nothing to train on fails. `labels: null` with "
                "`loss_mask: null` trains every token."
            )
        if faults:
            told = f"{len(faults):,} of the {tried:,} records that were tried cannot be used"
            are_few = bad_share <= TrainingSource.model_fields["max_dropped"].default
            if are_few and group.options["kind"] in SOURCE_MODELS:
                group.settings["on_bad_row"] = "skip"
                warnings.append(f"{told}, so the recipe has `on_bad_row: skip`. The first is {faults[0]}")
            else:
                warnings.append(f"{told}, so the recipe does not build yet. The first is {faults[0]}")
        return warnings

    def run(self, group: Group, **keys: Any) -> Outcome:
        """On the records of some files, and on any record of the others that is unlike those."""
        faults, untrained = [], 0
        tried: Counter[Traits] = Counter()
        bad: Counter[Traits] = Counter()
        in_full = {sample.file for sample in spread(group.samples, _FILES_TRIED)}
        for sample in group.samples:
            kept = [
                (record, traits)
                for record, traits in sample.kept
                if record.size <= _LARGEST_RECORD_BYTES and (sample.file in in_full or traits not in tried)
            ]
            # Records of a JSON array may share a line.
            numbered = [record._replace(line=at) for at, (record, _) in enumerate(kept)]
            block = self._tokenize(group.options | keys, numbered)
            for drop in block.drops.to_pylist():
                if drop["reason"] == BAD_ROW:
                    record, traits = kept[drop["line"]]
                    faults.append(f"{sample.file.name}, line {record.line}: {drop['detail']}")
                    bad[traits] += 1
            tried.update(traits for _, traits in kept)
            untrained += block.ledger.notes["documents_untrained"]
        read = sum((sample.counts for sample in group.samples), Counter[Traits]())
        bad_share = sum(read[traits] * count / tried[traits] for traits, count in bad.items()) / read.total()
        return Outcome(faults, tried.total(), untrained, bad_share)

    def decoded_start(self, group: Group) -> str:
        """Of the first document of a token file. Ids of another tokenizer give nonsense."""
        first = [record for sample in group.samples for record, _ in sample.kept][:_RECORDS_DECODED]
        ids = self._tokenize(group.options, first).documents.ids[:_TOKENS_DECODED]
        return self._engines.reference.decode(ids.tolist(), skip_special_tokens=False)

    def change(self, add_tokens: list[str], chat_template: str | None, eos_token: str | None = None) -> None:
        resolved = self._origin.resolve(Changes(self._origin.name, add_tokens, eos_token), chat_template)
        self._tokenizer, self._engines = resolved.tokenizer, Engines(resolved.backend_json)

    def _tokenize(self, options: dict[str, Any], records: list[Record]) -> TokenizedBlock:
        source = SOURCE_MODELS.get(options["kind"], Eval).model_validate({**options, "files": "."})
        encoder = Encoder(self._tokenizer, self._engines, "reference")
        reader = ItemReader(source)
        kind = encoder_for(reader.parser, self._tokenizer)
        return BlockTokenizer(reader, kind, encoder).tokenize(reader.parse(records))


def _has_turns(group: Group) -> bool:
    options = group.options
    if options["kind"] not in FAMILY_COLUMNS or options.get("as_chat"):
        return options["kind"] == "chat" or bool(options.get("as_chat"))
    read = {options.get(key) for key in ("messages", "prompt", "completion", "chosen")}
    return any(
        ".".join(map(str, steps)) in read and turns_in(value)
        for sample in group.samples
        for fields in sample.fields
        for steps, value in walk(fields)
    )
