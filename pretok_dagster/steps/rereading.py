"""What curation needs of a source's text, which shards do not hold: signatures, and overlaps with evals."""

from collections.abc import Callable, Mapping

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import counted, printable, some_of
from pretok_dagster.curation.decontamination import Decontaminator, EvalItems, Overlaps
from pretok_dagster.curation.signing import Signatures, Signer
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.steps.evals import ITEMS_FILE
from pretok_dagster.steps.inventory import reopen
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.steps.workspace import Workspace
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import CuratedManifest, MixtureManifest, entries_of, shards_of
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.store.versions import TOKENIZER, curated_name, folder_of, input_of
from pretok_dagster.tokenizing.item_texts import ItemTexts
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

Sources = Mapping[str, Manifest]


def find_overlaps(workspace: Workspace, sources: Sources, evals: Mapping[str, Manifest]) -> tuple[Overlaps, list[str]]:
    """Gives a warning for each eval that has items which cannot be looked for."""
    if not evals:
        return Overlaps({}), []
    store, texts = workspace.store, _item_texts(workspace, sources)
    items = {name: EvalItems(folder_of(store, made), made.file(ITEMS_FILE)) for name, made in evals.items()}
    scanner = Decontaminator(store, items, texts, workspace.executor, _reopener(workspace, sources))
    return scanner.scan(_shards(sources)), [
        printable(f"{counted(len(short), 'item')} of {name!r} had too few words to look for: {some_of(short)}.")
        for name, its in items.items()
        if (short := its.finder().unmatchable)
    ]


def sign(workspace: Workspace, sources: Sources) -> Signatures:
    signer = Signer(workspace.store, _item_texts(workspace, sources), workspace.executor, _reopener(workspace, sources))
    return signer.sign(_shards(sources))


def sign_phase(workspace: Workspace, phase: Manifest) -> Signatures:
    """An old version's files may be gone, so the signatures that its own curation made serve where they can."""
    store, folders = workspace.store, {}
    sources = {name: input_of(store, phase, name) for name in phase.of_kind(MixtureManifest).details.sources}
    if (curated := curated_name(phase.name)) in phase.inputs:
        stored = Signatures(input_of(store, phase, curated).of_kind(CuratedManifest).details.signed)
        folders = stored.whole(store, workspace.executor, _shards(sources)).folders
    try:
        return Signatures(folders | sign(workspace, {name: sources[name] for name in sources.keys() - folders}).folders)
    except DataError as fault:
        raise DataError(
            f"`dedup: near` must read the records of {phase.name}@{phase.version[:8]} again, and cannot. Restore its "
            f"files and its sources' options, or set `dedup: exact` on this phase.\nThe cause: {fault}"
        ) from None


def _shards(sources: Sources) -> dict[str, list[ShardUse]]:
    return {name: shards_of(source) for name, source in sources.items()}


def _item_texts(workspace: Workspace, sources: Sources) -> dict[str, ItemTexts]:
    recipe, store, texts = workspace.recipe, workspace.store, {}
    for name, source in sources.items():
        # Records that are read with other options would not match the shard's, and none would be dropped.
        if name not in recipe.sources or source.basis.settings != SourceStep(recipe, name).settings(workspace):
            raise DataError(
                f"the options of {name!r} have changed since it was tokenized. Run `pretok build`, or "
                f"materialize {source.name.replace('.', '_')}_tokens first."
            )
        texts[name] = ItemTexts(recipe.source(name), StoredTokenizer.of(store, input_of(store, source, TOKENIZER)))
    return texts


def _reopener(workspace: Workspace, sources: Sources) -> Callable[[str, ShardUse], Stripe]:
    """From one of a source's shards to the records behind it."""
    listed = {
        (name, entry.split, entry.name): entry
        for name, source in sources.items()
        for entry in entries_of(input_of(workspace.store, source, raw_name(name)))
    }

    def raw_file(source: str, use: ShardUse) -> Stripe:
        return reopen(workspace, source, listed[source, use.split, use.file])

    return raw_file
