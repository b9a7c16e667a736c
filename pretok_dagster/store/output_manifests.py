"""The manifest of each kind of output."""

from __future__ import annotations

from typing import Any

from pretok_dagster.core.output_names import plain_name
from pretok_dagster.core.safe_text import counted
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import MANIFEST, Details, Manifest, StepKind, Stored
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.records import RecordsUse, records_name
from pretok_dagster.store.shards import ShardUse


class TokenizerDetails(Details):
    tokenizer: Tokenizer


class TokenizerManifest(Manifest):
    details: TokenizerDetails

    @property
    def origin(self) -> dict[str, Any]:
        """Its commit, or the checksums of its files."""
        return self.basis.settings["origin"]


class RawDetails(Details):
    """`origin` has the recipe's `files`, `exclude` or `hub`. `revision` is the commit of a Hub dataset."""

    origin: dict[str, Any] = {}
    revision: str | None = None


class RawManifest(Manifest):
    details: RawDetails = RawDetails()

    @property
    def entries(self) -> list[Entry]:
        return [Entry(**file) for file in self.basis.settings["files"]]

    @property
    def sources_behind(self) -> list[str]:
        return [self.name.removesuffix(raw_name(""))]


class RecordsDetails(Details):
    records: list[RecordsUse] = []


class RecordsManifest(Manifest):
    format_version: int = 2
    details: RecordsDetails = RecordsDetails()

    @property
    def sources_behind(self) -> list[str]:
        return [self.name.removesuffix(records_name(""))]


class AttributeDetails(RecordsDetails):
    """`attribute` is its name in the recipe."""

    attribute: str = ""


class AttributeManifest(Manifest):
    format_version: int = 2
    details: AttributeDetails = AttributeDetails()

    @property
    def sources_behind(self) -> list[str]:
        return [name.removesuffix(raw_name("")) for name in self.basis.inputs if name.endswith(raw_name(""))]


class SubsetDetails(Details):
    """`source` has its documents, and `records` counts those that it takes of each split.

    `thresholds` has, for each attribute of a percentile, the value at either end, or null for an open one.
    """

    source: str = ""
    records: dict[str, int] = {}
    thresholds: dict[str, list[float | None]] = {}

    @property
    def described_thresholds(self) -> str:
        """Such as `edu from 2.5 to 3.1`."""
        return ", ".join(
            name
            + "".join(f" {word} {end:.6g}" for word, end in zip(("from", "to"), ends, strict=True) if end is not None)
            for name, ends in self.thresholds.items()
        )


class SubsetManifest(Manifest):
    format_version: int = 2
    details: SubsetDetails = SubsetDetails()

    @property
    def rows(self) -> int:
        """Its records. It knows of no tokenizer, and so of no documents."""
        return sum(self.details.records.values())

    @property
    def sources_behind(self) -> list[str]:
        return [self.details.source] if self.details.source else []


class SourceDetails(Details):
    shards: list[ShardUse] = []


class SourceManifest(Manifest):
    details: SourceDetails = SourceDetails()

    @property
    def sources_behind(self) -> list[str]:
        return [self.subject]


class RowsDetails(Details):
    """`part_rows` has how many rows each part holds."""

    layout: str = "unpadded"
    sequence_len: int | None = None
    part_rows: dict[str, int] = {}


class RowsManifest(Manifest):
    """Of an eval or a mixture. Store format 2 has their sidecars in pieces."""

    format_version: int = 2
    details: RowsDetails = RowsDetails()


class EvalDetails(SourceDetails, RowsDetails):
    pass


class EvalManifest(RowsManifest, SourceManifest):
    details: EvalDetails = EvalDetails()


class Branch(Stored):
    """An earlier phase of which only the first `rows` count. `documents` have a token in those, and count as used.

    `unseen_tokens` are the other tokens of those documents.
    """

    name: str
    version: str
    rows: int
    documents: int
    unseen_tokens: int

    def __str__(self) -> str:
        return (
            f"the first {counted(self.rows, 'row')} of {self.name}@{self.version[:8]}, which began "
            f"{counted(self.documents, 'document')} and left {self.unseen_tokens:,} of their tokens unseen"
        )


class CuratedDetails(Details):
    """`attributes` has the folders of the signatures and overlaps that it read."""

    attributes: list[str] = []
    signed: dict[str, str] = {}
    """Of those, the folder of the signatures of each of its own sources."""
    levels: list[int] = [0]
    """Every number of times that earlier phases took a document."""
    branches: list[Branch] = []


class CuratedManifest(Manifest):
    format_version: int = 2
    details: CuratedDetails = CuratedDetails()

    @property
    def sources_behind(self) -> list[str]:
        return list(map(plain_name, self.basis.inputs))


class MemberShare(Stored):
    """One member in `train`. The shares and `available` are in the unit of `weight_by`; the counts are of the rows.

    `unused` is the share of its usable tokens that is in no row, and that no earlier phase took. It is None for a
    member that has only held-out files, and in store format 1.
    """

    name: str
    asked: float
    achieved: float
    passes: float
    earlier_passes: float = 0
    unused: float | None = None
    available: int
    documents: int
    tokens: int
    trained_tokens: int


class Histograms(Stored):
    edges: list[int] = []
    counts: dict[str, list[int]] = {}


class Replies(Stored):
    """Of the rows of `train`, by the sort of text: `prompt`, and `chosen` and `rejected`, or the label of a reply.

    `longer` counts the pairs in which each side is the longer one.
    """

    lengths: Histograms
    tokens: dict[str, int]
    longer: dict[str, int]


class MixtureDetails(RowsDetails):
    """`lengths` has each member's documents by their uncut length."""

    weight_by: str = "tokens"
    sources: list[str] = []
    members: list[MemberShare] = []
    lengths: Histograms = Histograms()
    replies: Replies | None = None
    branches: list[Branch] = []


class MixtureManifest(RowsManifest):
    details: MixtureDetails = MixtureDetails()

    @property
    def sources_behind(self) -> list[str]:
        return [*self.details.sources, *self.basis.options.get("decontaminate", [])]


class ExportDetails(Details):
    """A binary format has the `dtype` of its ids, and says whether it has `loss_masks`."""

    format: str = ""
    dtype: str | None = None
    loss_masks: bool | None = None


class ExportManifest(Manifest):
    details: ExportDetails = ExportDetails()


MANIFESTS: dict[StepKind, type[Manifest]] = {
    "tokenizer": TokenizerManifest,
    "raw": RawManifest,
    "records": RecordsManifest,
    "source": SourceManifest,
    "attribute": AttributeManifest,
    "subset": SubsetManifest,
    "eval": EvalManifest,
    "curated": CuratedManifest,
    "mixture": MixtureManifest,
    "export": ExportManifest,
}


class _AnyManifest(Manifest):
    @classmethod
    def _model_for(cls, data: dict[str, Any]) -> type[Any]:
        return MANIFESTS[data["kind"]]


def load_manifest(folder: Folder) -> Manifest:
    """Of the version in `folder`, as its kind's model."""
    return _AnyManifest.load(folder, MANIFEST).model_copy(update={"path": str(folder)})


def entries_of(raw: Manifest) -> list[Entry]:
    return raw.of_kind(RawManifest).entries


def records_of(manifest: Manifest) -> list[RecordsUse]:
    """In file order. Only the outputs of a transform and of an attribute have some."""
    return manifest.details.records if isinstance(manifest, RecordsManifest | AttributeManifest) else []


def shards_of(manifest: Manifest) -> list[ShardUse]:
    """In file order. Only sources and evals have some."""
    return manifest.details.shards if isinstance(manifest, SourceManifest) else []


def branches_of(manifest: Manifest) -> list[Branch]:
    """The earlier phases of a mixture of which only the first rows count."""
    return manifest.details.branches if isinstance(manifest, MixtureManifest) else []


def tokenizer_of(manifest: Manifest) -> Tokenizer:
    return manifest.of_kind(TokenizerManifest).details.tokenizer
