"""The user's fastText model as an attribute."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.attributes.libraries import web_library
from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.records.user_code.present import file_state

_REVISION = 1
_HEADER = struct.Struct("<3i24xi32xi")
"""Of a model's file: its magic number, version, dimensions, kind of model, and number of labels."""
_MAGIC, _SUPERVISED, _CENTROIDS = 793712314, 3, 256
_loaded: dict[Path, tuple[str, Any]] = {}
"""This process's models, each with the checksum of its file."""


@dataclass(frozen=True)
class Classifier(Annotator):
    path: Path
    checksum: str
    label: str | None
    workers: int | None

    @classmethod
    def of(cls, path: Path, label: str | None, workers: int | None) -> Self:
        """Reads the file for its checksum, and leaves loading it to the workers."""
        web_library("fasttext")
        checksum = _checksum(path)
        _require_whole_classifier(path)
        return cls(path, checksum, label, workers)

    @property
    def key(self) -> str:
        return key_of(["fasttext", _REVISION, self.checksum, self.label])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        model = self._model()
        # To fastText, a line break ends a text.
        lines = (text.replace("\n", " ") for text in batch.texts())
        if self.label is None:
            likeliest = [next(iter(model.predict(line)[0]), None) for line in lines]
            return {VALUE: pa.array(likeliest, pa.large_string())}
        if self.label not in model.labels:
            raise RecipeError(
                printable(f"the model has no label {quote(self.label)}. {suggest(self.label, model.labels)}")
            )
        predictions = (dict(zip(*model.predict(line, k=-1), strict=True)) for line in lines)
        # fastText adds 0.00001 to each probability, and may leave out the labels that have less.
        return {VALUE: pa.array([min(one.get(self.label, 0), 1) if one else None for one in predictions], pa.float64())}

    def _model(self) -> Any:
        if self.path not in _loaded or _loaded[self.path][0] != self.checksum:
            _loaded.pop(self.path, None)
            if _checksum(self.path) != self.checksum:
                raise RecipeError(printable(f"{self.path} changed during the build, or differs on a worker's machine."))
            _loaded[self.path] = self.checksum, _load(self.path)
        return _loaded[self.path][1]


def _checksum(path: Path) -> str:
    if not path.is_file():
        raise RecipeError(printable(f"the model {path} is not a file. Its path starts from the recipe's folder."))
    try:
        return file_state(path)
    except OSError as error:
        raise RecipeError(printable(f"cannot read the model {path}: {error.strerror}.")) from None


def _require_whole_classifier(path: Path) -> None:
    """On a file that was cut short, fastText hangs, or gives wrong scores with no error."""
    with path.open("rb") as file:
        magic, _, width, kind, labels = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if (magic, kind) != (_MAGIC, _SUPERVISED):
            raise RecipeError(printable(f"{path} is not a fastText classifier. Give its .bin or .ftz file."))
        # The file ends with the shape and the floats of the output matrix, or of a quantizer of it or of its norms.
        for shape, floats in (
            (struct.pack("<2q", labels, width), labels * width),
            (struct.pack("<4i", width, (width + 1) // 2, 2, 2 - width % 2), width * _CENTROIDS),
            (struct.pack("<4i", 1, 1, 1, 1), _CENTROIDS),
        ):
            file.seek(max(path.stat().st_size - 4 * floats - len(shape), 0))
            if file.read(len(shape)) == shape:
                return
    raise RecipeError(printable(f"the model {path} is cut short or damaged. Download or copy it again."))


def _load(path: Path) -> Any:
    try:
        return web_library("fasttext").load_model(str(path))
    except ValueError as error:
        raise RecipeError(printable(f"fastText cannot load {path}: {error}")) from None
