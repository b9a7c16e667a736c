"""The faults that a user can mend. Each message says where the fault is and what to do."""

from pretok_dagster.core.reasons import BAD_ROW, TRANSFORM


class PretokError(Exception):
    """The base of pretok's errors. The command line prints one as a plain message and exits 1."""


class RecipeError(PretokError):
    """The recipe, or the tokenizer that it names, is wrong."""


class DataError(PretokError):
    """An input file is wrong, or the data cannot give what the recipe asks."""


class StoreError(PretokError):
    """The store cannot be written, lacks what was asked for, or is damaged."""


class BuildError(PretokError):
    """The build could not run to its end: a worker died, the cluster is gone, or the run was cancelled."""


class Drop(Exception):
    """A transform raises this to drop a record. The ledger counts each `reason`, and `pretok trace` shows `detail`."""

    def __init__(self, reason: str = TRANSFORM, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = str(reason)
        self.detail = str(detail)

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class Dropped(Exception):
    """Internal: one record gives no document. Whoever catches this knows the record's file and line."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail or self.reason


class BadRow(Dropped):
    """Internal: a record is faulty, so `on_bad_row` decides. `detail` reads on after "FILE, line N: "."""

    def __init__(self, detail: str) -> None:
        super().__init__(BAD_ROW, detail)
        self.args = (detail,)
