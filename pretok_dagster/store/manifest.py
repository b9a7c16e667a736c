"""What the store records of everything that was built."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, SerializeAsAny

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import plain_name
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.sealed import MANIFEST as MANIFEST
from pretok_dagster.store.sealed import DamagedManifest as DamagedManifest
from pretok_dagster.store.sealed import read_sealed, sealed

StepKind = Literal[
    "tokenizer", "raw", "records", "source", "attribute", "subset", "eval", "curated", "mixture", "export"
]
OfKind = TypeVar("OfKind", bound="Manifest")
StoredLedger = Annotated[
    Ledger,
    PlainValidator(lambda value: Ledger.from_json(value.to_json() if isinstance(value, Ledger) else value)),
    PlainSerializer(Ledger.to_json),
]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, serialize_by_alias=True, validate_by_name=True)


class Versioned(Stored):
    """A JSON file of its own, which says which store format it has. Its first key is the checksum of the rest."""

    format_version: int = 1

    @classmethod
    def load(cls, folder: Folder, path: str) -> Self:
        return read_sealed(folder, path, lambda data: cls._model_for(data).model_validate(data))

    @classmethod
    def _model_for(cls, data: dict[str, Any]) -> type[Self]:
        return cls

    def save(self, folder: Folder, path: str, durable: bool = False) -> StoredFile:
        return folder.write(path, sealed(self.model_dump_json(indent=1).encode()[1:]), durable)


class Check(Stored):
    """Something that a build verified. One that fails and blocks stops the build before anything is published."""

    name: str
    passed: bool
    message: str
    blocking: bool = True


class Split(Stored):
    """`tokens` leaves padding out."""

    rows: int = 0
    documents: int = 0
    tokens: int = 0
    trained_tokens: int = 0

    def __add__(self, other: Split) -> Split:
        return Split(**{name: count + getattr(other, name) for name, count in self})


class Details(Stored):
    """What is particular to one kind of output."""


class Basis(Stored):
    """All that decides an output: its settings, its inputs' keys and, for a source, the key of its shards.

    `blocked` is the key of what a blocklist keeps out of it, and holds no entry.
    """

    settings: dict[str, Any]
    inputs: dict[str, str]
    shards: str | None = None
    blocked: str | None = None

    @property
    def key(self) -> str:
        return key_of({name: value for name, value in self if value is not None})

    @property
    def options(self) -> dict[str, Any]:
        """The recipe's keys, less those left at their defaults."""
        return self.settings.get("options", {})


class Built(Stored):
    """What a step's `build` made."""

    tokenizer: str | None = None
    columns: dict[str, str] = Field(default={}, validation_alias="schema", serialization_alias="schema")
    splits: dict[str, Split] = {}
    ledger: StoredLedger = Field(default_factory=Ledger)
    checks: list[Check] = []
    warnings: list[str] = []
    details: SerializeAsAny[Details] = Details()
    files: list[StoredFile] = []


class Identity(Versioned):
    """Which version this is, and what it was made from.

    `key` is that of `basis`. `inputs` has the version of each output that this one was made from, and of the tokenizer.
    """

    kind: StepKind
    recipe: str
    name: str
    version: str
    key: str
    created: str
    basis: Basis
    inputs: dict[str, str]

    @property
    def subject(self) -> str:
        """What the recipe calls the source, eval or mixture that it belongs to."""
        return self.name.partition(".")[0]

    def input_name(self, name: str) -> str:
        """What `inputs` calls a source, or the tokenizer, under whichever tokenizer this was made with."""
        return next((output for output in self.inputs if plain_name(output) == name), name)


class Manifest(Built, Identity):
    """One published version of one output. Dagster's assets pass it on; `path` is its folder.

    Each kind of output has a subclass, with its own `details`.
    """

    synced: bool = False
    """Whether its files and shards were forced to a local disk before this manifest."""
    path: str = Field(default="", exclude=True)
    listed: dict[str, float] = Field(default={}, exclude=True)
    """When the files of each source behind it were listed. The pointer stores this, as a version can be reused."""

    def of_kind(self, model: type[OfKind]) -> OfKind:
        if not isinstance(self, model):
            raise StoreError(f"{self.name!r} was built as the {self.kind} of an earlier recipe. Run `pretok build`.")
        return self

    @property
    def sources_behind(self) -> list[str]:
        """The sources and evals whose files it was made from."""
        return []

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits.values())

    @property
    def tokens(self) -> int:
        return sum(split.tokens for split in self.splits.values())

    def file(self, path: str) -> StoredFile:
        return next(file for file in self.files if file.path == path)

    def files_in(self, folder: str) -> list[StoredFile]:
        return [file for file in self.files if file.path.startswith(f"{folder}/")]

    def parts(self, split: str) -> list[str]:
        """The files of a split, in order, as paths from `path`."""
        return [file.path for file in self.files_in(split)]


def size_faults(folder: Folder, files: list[StoredFile], sizes: dict[str, int]) -> list[str]:
    """The `files` of `folder` that a listing lacks, or has at another size."""
    faults = []
    for file in files:
        if (size := sizes.get(file.path)) != file.size:
            state = "is missing" if size is None else f"has {size:,} bytes, not {file.size:,}"
            faults.append(f"{folder.locate(file.path)} {state}")
    return faults
