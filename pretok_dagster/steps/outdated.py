"""Which shards an earlier reader may have made wrongly, and so are not reused. All others keep their keys."""

from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import SourceManifest, shards_of
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.shard_listing import whole_shards
from pretok_dagster.store.shards import ShardSummary, load_shard, read_drops

_COMPRESSION_REVISIONS = {"gzip": 2, "xz": 2}
_SIGNS_OF_ZEROS = ("\\x00", "more than `max_document_bytes`", "the bytes after ")
"""What was said of a line of zeros: they were quoted, or made the line too long, or cut a character in two."""


def reader_revisions(entry: Entry) -> list[dict[str, int]]:
    """What a file's key gains from changes to the way it is read. Nothing, for plain JSON Lines."""
    revisions = {}
    if FILE_FORMATS[entry.format].revision > 1:
        revisions["format"] = FILE_FORMATS[entry.format].revision
    if entry.compression in _COMPRESSION_REVISIONS:
        revisions["compression"] = _COMPRESSION_REVISIONS[entry.compression]
    if entry.compression and not entry.size:
        revisions["empty"] = 2
    return [revisions] if revisions else []


def may_hide_zeros(store: Folder, shard: ShardSummary) -> bool:
    """Whether a skipped row of JSON Lines may be a gap of many records. Only reading the file again can tell."""
    if shard.checked_for_zeros or not shard.ledger.records.dropped[BAD_ROW]:
        return False
    return any(
        sign in drop["detail"]
        for drops in read_drops(store, load_shard(store, shard.key))
        for drop in drops.to_pylist()
        if drop["reason"] == BAD_ROW
        for sign in _SIGNS_OF_ZEROS
    )


def outdated_shards(store: Folder, source: Manifest) -> list[str]:
    """Why a version of a source is not reused, though its key is right."""
    if source.of_kind(SourceManifest).details.checked_for_zeros or not source.ledger.records.dropped[BAD_ROW]:
        return []
    files = {use.key: use.file for use in shards_of(source)}
    return [
        f"{files[key]} must be read again, as a row that was skipped may be the zeros of an unfinished download"
        for key, shard in whole_shards(store, files).items()
        if may_hide_zeros(store, shard)
    ]
