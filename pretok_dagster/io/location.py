"""A local path or an fsspec URL, with what it takes to reach it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import fsspec

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import public_url, redact
from pretok_dagster.core.url_variables import UrlVariables
from pretok_dagster.io.access_faults import GIVE_S3_KEYS, explain_access_fault, is_access_fault, raise_alone
from pretok_dagster.io.credentials import HTTP_PROTOCOLS, StorageOptions, options_for, origin_of

__all__ = ["HTTP_PROTOCOLS", "Location", "explain_access_fault", "is_access_fault", "raise_alone"]

_S3_PROTOCOLS = ("s3", "s3a")


@dataclass(frozen=True)
class Location:
    """Travels to workers. `url` may hold a secret, so show and record only `str(location)`."""

    url: str = field(repr=False)
    storage_options: StorageOptions = field(default_factory=dict, repr=False, compare=False)
    variables: UrlVariables = field(default=UrlVariables(), repr=False, compare=False)

    @classmethod
    def parse(cls, written: str, folder: str | os.PathLike[str], storage_options: StorageOptions) -> Location:
        """What a recipe in `folder` means by `written`."""
        written = written.removeprefix("file://")
        if "://" not in written:
            return cls(os.path.abspath(os.path.join(folder, os.path.expanduser(written))), storage_options)
        _check_url(written)
        return cls(written, storage_options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def protocol(self) -> str:
        return "file" if self.is_local else self.url.partition("://")[0]

    @property
    def origin(self) -> str:
        """The protocol, the host or bucket, and the port, such as `https://example.org`."""
        return "file://" if self.is_local else origin_of(self.url)

    @property
    def options(self) -> dict[str, Any]:
        """The `storage_options` of this protocol and this origin."""
        return options_for(self.url, self.storage_options)

    def name_from(self, folder: str | os.PathLike[str]) -> str:
        """Its path from `folder`, with `/` on every system, or its URL with no login or query."""
        if not self.is_local:
            return public_url(self.url)
        path, start = self.url, os.fspath(folder).rstrip(os.sep) + os.sep
        if path.startswith(start):
            path = path.removeprefix(start)
        elif os.path.splitdrive(path)[0] == os.path.splitdrive(start)[0]:
            path = os.path.relpath(path, start)
        return os.fsencode(path.replace(os.sep, "/")).decode(errors="backslashreplace")

    def resolve(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """The file system, and the path within it."""
        if self.is_local:
            return fsspec.filesystem("file"), self.url
        try:
            return self._connect()
        except ImportError as error:
            remedy = "Install pretok with its `s3` extra" if self.protocol in _S3_PROTOCOLS else redact(str(error))
            raise RecipeError(f"Cannot open {self}: a package is missing. {remedy.rstrip('.')}.") from None
        except Exception as error:
            if not isinstance(error, TypeError | ValueError) and not is_access_fault(error):
                raise
            said = self.variables.hide(redact(str(error))).rstrip(".")
            raise_alone(
                RecipeError(f"Cannot open {self}: {said}. Check the URL and `storage_options.{self.protocol}`.")
            )

    def _connect(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.protocol in HTTP_PROTOCOLS:
            from pretok_dagster.io.web import WebFileSystem

            return WebFileSystem(self.origin, **self.options), self.url
        # A cached listing would hide new files from a long-lived sensor, and other workers' files from this one.
        options = {"use_listings_cache": False, **self.options}
        if self.protocol not in _S3_PROTOCOLS:
            return fsspec.core.url_to_fs(self.url, **options)
        # Otherwise each read first asks for the size, and an upload holds ten parts of 50 MB at once.
        file_system, path = fsspec.core.url_to_fs(self.url, **{"max_concurrency": 1, **options})
        file_system.s3  # noqa: B018 - s3fs looks at its options only when it makes its client
        # botocore retries each request, and `with_retries` each call. A third layer would multiply the wait.
        file_system.retries = 1
        return file_system, path

    def __truediv__(self, relative: str) -> Location:
        return Location(f"{self.url.rstrip('/')}/{relative}", self.storage_options)

    def __str__(self) -> str:
        return self.variables.hide(public_url(self.url))


def _check_url(url: str) -> None:
    """A client would take a misplaced secret for a host's or a bucket's name, and quote it in its error."""
    protocol, _, rest = url.partition("://")
    if protocol in _S3_PROTOCOLS and "@" in rest and ":" in rest.partition("/")[0] and not rest.startswith("arn:"):
        shown = public_url(f"{protocol}://{rest.rpartition('@')[2]}")
        raise RecipeError(f"The URL {shown} has keys in it. Remove them. {GIVE_S3_KEYS}")
    if protocol in HTTP_PROTOCOLS:
        try:
            urlsplit(url).port  # noqa: B018 - it is parsed only when it is asked for
        except ValueError:
            raise_alone(
                RecipeError(
                    f"The URL {public_url(url)} has no valid host and port. In a password, write `/` as %2F, `?` as "
                    "%3F, `#` as %23 and brackets as %5B and %5D."
                )
            )
