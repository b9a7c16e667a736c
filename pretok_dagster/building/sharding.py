"""Files to shards. A backfill and a source's own step both come through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pretok_dagster.building import checks
from pretok_dagster.building.annotating import File, Pass
from pretok_dagster.building.inventory import records_keys, reopen, transformer
from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.core.safe_text import printable
from pretok_dagster.executor.base import WorkerDied
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.records.bad_rows import refuse_bad_rows
from pretok_dagster.records.kinds.parser import parser_for
from pretok_dagster.records.stripes import run_in_stripes
from pretok_dagster.store.attributes import records_key_of
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.places import Places
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.shard_listing import whole_shards
from pretok_dagster.store.shards import ShardSummary, ShardUse, load_shard, read_drops
from pretok_dagster.tokenizing.encoder import EngineMismatch
from pretok_dagster.tokenizing.kinds.item_encoder import encoder_for
from pretok_dagster.tokenizing.shard_task import ShardTask
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

_MOST_FAULTS = 10
_LITTLE_BYTES = 2**16


@dataclass
class Sharded:
    """What became of each file."""

    shards: dict[Entry, ShardSummary] = field(default_factory=dict)
    failures: dict[Entry, DataError] = field(default_factory=dict)

    def require_all(self) -> None:
        if messages := list(dict.fromkeys(map(str, self.failures.values()))):
            more = [f"… and {len(messages) - _MOST_FAULTS:,} more files."] if len(messages) > _MOST_FAULTS else []
            raise DataError(printable("\n".join(messages[:_MOST_FAULTS] + more)))


@dataclass(frozen=True)
class Sharder:
    """Of one source or eval. `tokenizer_manifest` is the output of the tokenizer's step."""

    workspace: Workspace
    source: str
    tokenizer_manifest: Manifest

    @cached_property
    def tokenizer(self) -> StoredTokenizer:
        return StoredTokenizer.of(self.workspace.store, self.tokenizer_manifest)

    @property
    def _engine(self) -> str:
        return self.tokenizer_manifest.basis.options.get("engine", "auto")

    @cached_property
    def settings_key(self) -> str:
        options, tokenizer = self.workspace.recipe.source(self.source), self.tokenizer.tokenizer
        try:
            parser = parser_for(options)
            depends_on = parser.depends_on() | encoder_for(parser, tokenizer).depends_on()
        except RecipeError as error:
            raise RecipeError(f"{self.source!r}: {error}") from None
        settings = options.settings_in("shards")
        if settings.get("max_document_tokens"):
            depends_on["records_cuts"] = True
        if "json" in options.field_types.values():
            depends_on["json_text_stays_text"] = True
        return key_of([tokenizer.identity, self._engine, settings, depends_on])[:16]

    def key(self, entry: Entry) -> str:
        """Holds no name, so a file that moves keeps its shard, unless the recipe reads its `path`."""
        return f"{self.settings_key}/{records_keys(self.workspace, self.source, [entry])[0]}"

    def _transformed(self, entries: Sequence[Entry]) -> list[list[str | None]]:
        if not self.workspace.recipe.has_records(self.source):
            return []
        return transformer(self.workspace, self.source).identities(entries)

    def key_of_all(self, entries: Sequence[Entry]) -> str:
        """What decides the shards of these files besides their bytes. It enters the key of their source."""
        more = [*(revision for entry in entries for revision in reader_revisions(entry)), *self._transformed(entries)]
        return f"{self.settings_key}/{key_of(more)}" if more else self.settings_key

    def existing(self, entries: Sequence[Entry]) -> dict[str, ShardSummary]:
        self._transformed(entries)  # In one go, which spares `key` a request for each.
        return whole_shards(self.workspace.store, map(self.key, entries))

    def ensure(self, entries: Sequence[Entry]) -> Sharded:
        """Builds the shards that are missing. A faulty file stops no other."""
        workspace, outcome = self.workspace, Sharded()
        untransformed = {}
        if workspace.recipe.has_records(self.source):
            untransformed = transformer(workspace, self.source).ensure(entries)
        existing = self.existing(entries)
        missing: dict[str, list[Entry]] = defaultdict(list)
        tasks: dict[str, ShardTask] = {}
        for entry in entries:
            with self._noting_failure(entry, outcome):
                if entry in untransformed:
                    raise untransformed[entry]
                if (key := self.key(entry)) in existing:
                    outcome.shards[entry] = self._accepted(entry, existing[key])
                else:
                    tasks[key] = tasks.get(key) or self._task(entry)
                    missing[key].append(entry)
        files = {key: File(missing[key][0], records_key_of(key)) for key in tasks}
        one_pass = Pass(workspace, self.source, list(files.values()))
        joined = [replace(task, jobs=one_pass.jobs(files[key], task.stripe)) for key, task in tasks.items()]
        for key, result in self._run(joined, one_pass):
            for entry in missing[key]:
                with self._noting_failure(entry, outcome):
                    if not isinstance(result, ShardSummary):
                        raise result
                    outcome.shards[entry] = self._accepted(entry, result)
                    workspace.shards_built.add(key)
                    workspace.observer.shard_built(ShardUse.of(entry, result))
        one_pass.finish()
        outcome.failures = {entry: outcome.failures[entry] for entry in entries if entry in outcome.failures}
        return outcome

    @contextmanager
    def _noting_failure(self, entry: Entry, outcome: Sharded) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            outcome.failures[entry] = error
            self.workspace.observer.shard_failed(entry, error)

    def _accepted(self, entry: Entry, shard: ShardSummary) -> ShardSummary:
        """The shard, or some of its blocks, may date from when the source skipped bad rows."""
        store, options = self.workspace.store, self.workspace.recipe.source(self.source)
        if shard.ledger.records.dropped[BAD_ROW] and not options.skips_bad_rows:
            loaded = load_shard(store, shard.key)
            for drops in read_drops(store, loaded):
                refuse_bad_rows(drops, Places(entry.name, loaded.paths), self.source, options)
        return shard

    def _task(self, entry: Entry) -> ShardTask:
        workspace = self.workspace
        return ShardTask(
            store=workspace.store,
            key=self.key(entry),
            content=entry.content,
            source=self.source,
            options=workspace.recipe.source(self.source),
            tokenizer=self.tokenizer,
            stripe=reopen(workspace, self.source, entry),
            refusal=None if self._engine == "auto" else "the recipe asks for the reference",
        )

    def _run(self, files: list[ShardTask], one_pass: Pass) -> Iterator[tuple[str, ShardSummary | DataError]]:
        if not files:
            return
        if _is_little([task.stripe.file for task in files]):
            files = [replace(task, refusal=task.refusal or "there was little to tokenize") for task in files]
        executor, label, left = self.workspace.executor, f"Tokenizing {self.source}", {task.key: task for task in files}
        isolated = any(job.annotator.program for task in files for job in task.jobs)
        try:
            for task, results in run_in_stripes(executor, label, ShardTask.run, files, isolated):
                if isinstance(outcome := task.conclude([shard for shard, _ in results]), EngineMismatch):
                    left[task.key] = replace(task, refusal=checks.ENGINES_DIFFERED)
                    continue
                if isinstance(outcome, ShardSummary):
                    one_pass.take(task.jobs, task.content, [annotated for _, annotated in results])
                del left[task.key]
                yield task.key, outcome
        except WorkerDied:
            if not isolated:
                raise
            # If an attribute's function was the cause, its own step will say so.
            left = {key: replace(task, jobs=()) for key, task in left.items()}
        yield from self._run(list(left.values()), one_pass)


def _is_little(files: Sequence[RawFile]) -> bool:
    """Whether the reference would be done before the fast engine had loaded. A compressed file may hold any amount."""
    return sum(file.size for file in files) <= _LITTLE_BYTES and all(
        member.size and not member.compression and not FILE_FORMATS[member.format].is_columnar
        for file in files
        for member in file.members
    )
