"""Faults of a whole file, as errors that name it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pretok_dagster.core.errors import DataError, PretokError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.io.location import explain_access_fault, is_access_fault, raise_alone
from pretok_dagster.io.retries import is_missing

FETCH_AGAIN = "Download or write the file again."


class FileFault(DataError):
    """A fault of one file, or of the way to it. `file` is its name, where that is known."""

    def __init__(self, message: str, file: str | None = None) -> None:
        super().__init__(message)
        self.file = file


class NoFiles(FileFault):
    """An entry of `files` matches no data file. Unlike other faults, this one ends when a file arrives."""


class Unreachable(FileFault):
    """The way to a file failed, not its content, so the same run may succeed later."""


class TwinFiles(DataError):
    """A folder holds files both plain and compressed. Without `copies`, each is there once."""

    def __init__(self, message: str, copies: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.copies = list(copies)


class BadFile(Exception):
    """Internal: no more of this file can be trusted. `detail` reads on after "FILE, line N: "."""

    def __init__(self, detail: str, line: int | None = None) -> None:
        super().__init__(detail, line)
        self.detail = detail
        self.line = line


class NotText(BadFile):
    """Internal: the file is of another sort, such as an image. In `format: text` that spoils just its one record."""


def changed() -> BadFile:
    return BadFile("the file changed during the build. Run the build again when nothing is writing to it.")


@contextmanager
def blaming(name: str, if_missing: type[FileFault] = Unreachable) -> Iterator[None]:
    """Turn a fault of a file, or of the way to it, into a `DataError` that begins with its name."""
    try:
        yield
    except PretokError:
        raise
    except BadFile as fault:
        place = name if fault.line is None else f"{name}, line {fault.line}"
        raise FileFault(printable(f"{place}: {fault.detail}"), name) from None
    except MemoryError:
        said = f"{name}: memory ran out while reading it. Write it in smaller parts."
        raise FileFault(printable(said), name) from None
    except Exception as error:
        if not is_access_fault(error):
            raise
        kind = if_missing if is_missing(error) else Unreachable
        raise_alone(kind(printable(f"{name}: {explain_access_fault(error)}"), name))
