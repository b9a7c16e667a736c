"""The step that makes sure of a source's shards and publishes the list of them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

from pretok_dagster.building import checks
from pretok_dagster.building.marks import blocked_key, blocking_of
from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.transforming import transform_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.core.reasons import BAD_ROW, BLOCKED, DOCUMENTS_CUT, EQUAL_SIDES, MAX_DOCUMENT_TOKENS, OVERLONG
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.core.schema import source_columns
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.recipe.sources.base import preset_fields
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.kinds.parser import parser_for
from pretok_dagster.records.transforms.stored import removal_warnings
from pretok_dagster.steps.records import ensure_records
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.steps.token_ids import check_ids
from pretok_dagster.steps.tokenized_with import check_tokenized_with
from pretok_dagster.store.manifest import Basis, Built, Check, Manifest, Split, StepKind
from pretok_dagster.store.output_manifests import SourceDetails, entries_of, shards_of
from pretok_dagster.store.places import Places
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.records import records_name
from pretok_dagster.store.screenings import ENTRIES
from pretok_dagster.store.shard_listing import shard_faults
from pretok_dagster.store.shards import ShardSummary, ShardUse, load_shard, read_drops
from pretok_dagster.store.versions import TOKENIZER
from pretok_dagster.tokenizing.kinds.item_encoder import encoder_for

BAD_ROWS = "bad_rows.jsonl"
_WARNINGS = {
    "special_token_text": (
        "text",
        "spelled out a special token, which stayed text. To make it the token, list it in `special_token_text`.",
    ),
    "special_ids_from_text": (
        "text",
        "spelled out a special token that transformers turns into its id even in text. pretok split that id up.",
    ),
    "unknown_tokens": ("token", "came out as the unknown token, such as `<unk>`: the vocabulary lacks that text."),
    "bytes_not_in_vocabulary": ("byte", "had no token in this vocabulary, which the tokenizer passes over."),
    "empty_completions": ("completion", "had no text."),
    "documents_untrained": ("document", "had nothing to train on."),
    "empty_files": ("file", "had no record."),
}
"""For a note of the ledger: what it counts, and what to say of those."""


class SourceStep(Step):
    kind: ClassVar[StepKind] = "source"
    checks: ClassVar[tuple[str, ...]] = tuple(name for name in checks.DESCRIPTIONS if name != "documents_remain")

    def __init__(self, recipe: Recipe, source: str, tokenizer: str | None = None) -> None:
        name = source if source in recipe.evals else under_tokenizer(source, tokenizer)
        super().__init__(recipe, source, name, needs=[under_tokenizer(TOKENIZER, tokenizer), raw_name(source)])
        self.tokenizer = tokenizer
        self.options = recipe.source(source)
        if self.recipe.has_records(self.subject):
            self.needs.append(records_name(source))

    def columns(self) -> dict[str, str]:
        return source_columns(self.recipe.family(self.subject), self.options.keep_fields, self.options.field_types)

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        options = self.options.settings("files", "exclude", "hub")
        if "tokenized_with" in options:
            options["tokenized_with"] = self.recipe.shown(options["tokenized_with"])
        settings: dict[str, Any] = {"options": options, "ids": "judged"} if self._judges_ids else {"options": options}
        if self.recipe.has_records(self.subject):
            return {**settings, "transform": transform_of(workspace, self.subject).key}
        return settings

    @property
    def _judges_ids(self) -> bool:
        return isinstance(self.options, TokenSource) and self.options.check_ids and not self.options.tokenized_with

    def basis(self, workspace: Workspace, inputs: Inputs) -> Basis:
        sharder = Sharder(workspace, self.subject, inputs[TOKENIZER])
        entries = entries_of(inputs[raw_name(self.subject)])
        keys = {"shards": sharder.key_of_all(entries), "blocked": blocked_key(workspace, self.subject, entries)}
        return super().basis(workspace, inputs).model_copy(update=keys)

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        if self.recipe.has_records(self.subject):
            ensure_records(workspace, self.subject, entries_of(inputs[raw_name(self.subject)]))
        return super().ensure(workspace, inputs)

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        sharder = Sharder(workspace, self.subject, inputs[TOKENIZER])
        tokenizer = sharder.tokenizer.tokenizer
        if isinstance(self.options, TokenSource):
            with self.named_in_errors():
                check_tokenized_with(workspace, self.options, sharder.tokenizer, self.tokenizer)
        entries = entries_of(inputs[raw_name(self.subject)])
        sharded = sharder.ensure(entries)
        sharded.require_all()
        shards = {entry: sharded.shards[entry] for entry in entries}
        ledger = Ledger.sum(shard.ledger for shard in shards.values())
        ledger.notes["empty_files"] = sum(_empty_files(entry, shard) for entry, shard in shards.items())
        warnings = list(self._absent_fields(shards, ledger))
        warnings += removal_warnings(self.options, ledger)
        if blocking := blocking_of(workspace):
            ledger.notes[ENTRIES] = len(blocking.blocklist.entries)
        if self.kind == "eval" and (blocked := ledger.records.dropped[BLOCKED]):
            warnings.append(f"the blocklist dropped {counted(blocked, 'item')}, so scores differ from the whole set's.")
        if not ledger.documents.out:
            raise DataError(printable(f"{self} has no documents: {_why_empty(workspace.store, shards, ledger)}"))

        uses = [ShardUse.of(entry, shard) for entry, shard in shards.items()]
        if self._judges_ids:
            with self.named_in_errors():
                warnings += check_ids(workspace.store, uses, sharder.tokenizer)
        splits: dict[str, Split] = {}
        for use in uses:
            counts = Split(rows=use.documents, documents=use.documents, tokens=use.tokens, trained_tokens=use.trained)
            splits[use.split] = splits.get(use.split, Split()) + counts
        verified = [
            checks.ledger_balances(ledger),
            checks.ids_in_vocabulary(max(shard.highest_id for shard in shards.values()), tokenizer),
            self._dropped_share(workspace.store, shards, ledger),
            checks.something_trained(
                sum(use.trained for use in uses), blocking=False, family=self.recipe.family(self.subject)
            ),
            checks.engine_agrees([shard.refusal for shard in shards.values()], ledger.notes["characters_checked"]),
        ]
        files = []
        if bad_rows := ledger.records.dropped[BAD_ROW]:
            with folder.create(BAD_ROWS) as file:
                for drop in _drops(workspace.store, shards, BAD_ROW):
                    file.write(json.dumps(drop).encode() + b"\n")
            files.append(file.stored)
            warnings.append(f"skipped {counted(bad_rows, 'bad row')}; see {BAD_ROWS} in `pretok path {self.name}`.")
        for note, (noun, said) in (_WARNINGS | encoder_for(parser_for(self.options), tokenizer).warnings).items():
            if count := ledger.notes[note]:
                warnings.append(f"{counted(count, noun)} {said}")
        if equal := ledger.documents.dropped[EQUAL_SIDES]:
            warnings.append(f"dropped {counted(equal, 'pair')} whose chosen and rejected replies are the same.")
        if cut := ledger.notes[DOCUMENTS_CUT]:
            lost = counted(ledger.tokens.dropped[MAX_DOCUMENT_TOKENS], "token")
            warnings.append(f"`max_document_tokens` cut {lost} from {counted(cut, 'document')}.")
        return Built(
            tokenizer=tokenizer.identity,
            columns=self.columns(),
            splits=splits,
            ledger=ledger,
            checks=[check for check in verified if check.name in self.checks],
            warnings=warnings + [check.message for check in verified if not check.passed and not check.blocking],
            details=SourceDetails(shards=uses),
            files=files,
        )

    def _missing_files(self, store: Folder, manifest: Manifest) -> list[str]:
        return super()._missing_files(store, manifest) + shard_faults(store, shards_of(manifest))

    def _absent_fields(self, shards: dict[Entry, ShardSummary], ledger: Ledger) -> Iterator[str]:
        """A field that no record has is a slip in the recipe, unless only a preset asked for it."""
        missing = [(entry.name, one.missing_fields) for entry, one in shards.items() if one.missing_fields is not None]
        for field in ItemReader(self.options).optional_fields:
            if missing and all(field in fields for _, fields in missing):
                message = printable(f"{missing[0][0]}: {missing[0][1][field]}")
                if field not in preset_fields(self.options.kind):
                    raise DataError(f"{message}\nNo record of {self} has that field. Correct its name in the recipe.")
                yield message
            elif count := ledger.notes[f"records_without:{field}"]:
                yield printable(f"{counted(count, 'record')} had no field `{field}`, which counts as null.")

    def _dropped_share(self, store: Folder, shards: dict[Entry, ShardSummary], ledger: Ledger) -> Check:
        dropped = ledger.records.dropped[BAD_ROW] + ledger.documents.dropped[OVERLONG]
        first = islice(_drops(store, shards, BAD_ROW, OVERLONG), 5 if dropped else 0)
        advice = "".join(f"  {drop['file']}, line {drop['line']}: {_first_line(drop['reason'])}\n" for drop in first)
        most = self.options.most_dropped
        advice = printable(f"{advice}Mend the data, or raise `max_dropped`.")
        total = checks.records_judged(ledger) + ledger.documents.added.total()
        check = checks.dropped_share(dropped, total, most, "bad or overlong", advice)
        if check.passed and not self.options.is_eval:
            return checks.too_much_unknown(ledger, most) or check
        return check

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


def _first_line(detail: str) -> str:
    return detail.partition("\n")[0]


def _empty_files(entry: Entry, shard: ShardSummary) -> int:
    records = shard.ledger.records.taken_in
    return entry.members - records if entry.members and entry.limit is None else int(not records)


def _drops(store: Folder, shards: dict[Entry, ShardSummary], *reasons: str) -> Iterator[dict[str, Any]]:
    for entry, shard in shards.items():
        dropped = shard.ledger.records.dropped + shard.ledger.documents.dropped
        if dropped.keys().isdisjoint(reasons):
            continue
        loaded = load_shard(store, shard.key)
        places = Places(entry.name, loaded.paths)
        for drops in read_drops(store, loaded):
            for drop in drops.to_pylist():
                if drop["reason"] in reasons:
                    yield {"split": entry.split, **places.of(drop["line"])._asdict(), "reason": drop["detail"]}


def _why_empty(store: Folder, shards: dict[Entry, ShardSummary], ledger: Ledger) -> str:
    if not (dropped := +(ledger.records.dropped + ledger.documents.dropped)):
        files = sum(entry.file_count for entry in shards)
        return f"there is no record in its {counted(files, 'file')}. Check its `files`."
    counts = ", ".join(f"{count:,} as `{reason}`" for reason, count in dropped.most_common())
    first = next(_drops(store, shards, *dropped))
    return f"every record was dropped ({counts}). The first: {first['file']}, line {first['line']}. {first['reason']}"
