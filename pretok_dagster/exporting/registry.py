"""The function of each export that `recipe/formats.py` lists."""

from collections.abc import Callable
from pkgutil import resolve_name

from pretok_dagster.exporting.job import Job
from pretok_dagster.recipe.formats import EXPORT_FORMATS, ExportFormat
from pretok_dagster.store.manifest import Built

EXPORTS: dict[ExportFormat, Callable[[Job], Built]] = {
    name: resolve_name(f"{__package__}.{function}") for name, function in EXPORT_FORMATS.items()
}

REVISIONS = {"llmc": 2, "trl": 2}
"""Raise a format's, from 1, when the same mixture gives other files. It enters the export's key."""
