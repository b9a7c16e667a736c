"""The attributes that curation needs of a mixture's sources: signatures, and overlaps with evals."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pretok_dagster.attributes.likeness.signatures import Signer
from pretok_dagster.attributes.overlap.finding import unmatchable
from pretok_dagster.attributes.overlap.scanning import EvalItems, Scanner
from pretok_dagster.building.annotating import Cache, File, annotate
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import counted, printable, some_of
from pretok_dagster.steps.evals import ITEMS_FILE
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.store.attributes import ATTRIBUTES, records_key_of
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import CuratedManifest, MixtureManifest, entries_of, shards_of
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import whole_records
from pretok_dagster.store.versions import TOKENIZER, curated_name, folder_of, input_of
from pretok_dagster.tokenizing.item_texts import ItemTexts
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

Manifests = Mapping[str, Manifest]


@dataclass
class Folders:
    """Where among the store's attributes each source's are. `overlaps` is by eval first."""

    signatures: dict[str, str] = field(default_factory=dict)
    overlaps: dict[str, dict[str, str]] = field(default_factory=dict)


def curation_caches(
    workspace: Workspace, source: str, texts: ItemTexts, signs: bool, evals: Manifests
) -> dict[str | None, Cache]:
    """By eval, and under None that of the signatures."""
    caches: dict[str | None, Cache] = {None: Cache.of(workspace, source, Signer(texts.of, texts.key))} if signs else {}
    for name, made in evals.items():
        caches[name] = Cache.of(workspace, source, Scanner(_items(workspace, made), texts.of, texts.key))
    return caches


def read_for_curation(workspace: Workspace, sources: Manifests, signs: bool, evals: Manifests) -> Folders:
    folders = Folders(overlaps={name: {} for name in evals})
    for name, source in sources.items() if signs or evals else ():
        caches = curation_caches(workspace, name, _item_texts(workspace, name, source), signs, evals)
        entries = entries_of(input_of(workspace.store, source, raw_name(name)))
        uses = zip(entries, shards_of(source), strict=True)
        files = [File(entry, records_key_of(use.key)) for entry, use in uses if use.documents]
        for key, cache in caches.items():
            cache.forget_damaged(files)
            (folders.signatures if key is None else folders.overlaps[key])[name] = cache.folder
        annotate(workspace, name, list(caches.values()), files)
    return folders


def unmatchable_items(workspace: Workspace, evals: Manifests) -> list[str]:
    """A warning for each eval that has items which cannot be looked for."""
    return [
        printable(f"{counted(len(short), 'item')} of {name!r} had too few words to look for: {some_of(short)}.")
        for name, made in evals.items()
        if (short := unmatchable(_items(workspace, made).read()))
    ]


def sign_phase(workspace: Workspace, phase: Manifest) -> dict[str, str]:
    """An old version's files may be gone, so the signatures that its own curation made serve where they can."""
    store, folders = workspace.store, {}
    sources = {name: input_of(store, phase, name) for name in phase.of_kind(MixtureManifest).details.sources}
    if (curated := curated_name(phase.name)) in phase.inputs:
        for name, folder in input_of(store, phase, curated).of_kind(CuratedManifest).details.signed.items():
            keys = {f"{folder}/{records_key_of(use.key)}" for use in shards_of(sources[name]) if use.documents}
            if whole_records(store, keys, ATTRIBUTES).keys() == keys:
                folders[name] = folder
    try:
        unsigned = {name: source for name, source in sources.items() if name not in folders}
        return folders | read_for_curation(workspace, unsigned, True, {}).signatures
    except DataError as fault:
        raise DataError(
            f"`dedup: near` must read the records of {phase.name}@{phase.version[:8]} again, and cannot. Restore its "
            f"files and its sources' options, or set `dedup: exact` on this phase.\nThe cause: {fault}"
        ) from None


def _items(workspace: Workspace, made: Manifest) -> EvalItems:
    return EvalItems(folder_of(workspace.store, made), made.file(ITEMS_FILE))


def _item_texts(workspace: Workspace, name: str, source: Manifest) -> ItemTexts:
    recipe, store = workspace.recipe, workspace.store
    # Records that are read with other options would not match the shard's.
    if name not in recipe.sources or source.basis.settings != SourceStep(recipe, name).settings(workspace):
        raise DataError(
            f"the options of {name!r} have changed since it was tokenized. Run `pretok build`, or "
            f"materialize {source.name.replace('.', '_')}_tokens first."
        )
    if not recipe.sources[name].holds_ids:
        return ItemTexts()
    return ItemTexts(StoredTokenizer.of(store, input_of(store, source, TOKENIZER)))
