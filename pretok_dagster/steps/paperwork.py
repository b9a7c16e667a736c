"""Where each part of an output came from, and under which licence, for its card and the report."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pretok_dagster.core.safe_text import public_url, some_of
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, RawManifest, SubsetManifest
from pretok_dagster.store.raw import raw_name
from pretok_dagster.tokenizing.shielding import map_strings


class Part(NamedTuple):
    """A mixture's member, with its tokens in `train`; or all of a source or an eval."""

    name: str
    tokens: int
    origin: str
    license: str


def parts_of(manifest: Manifest, made_from: Mapping[str, Manifest]) -> Iterator[Part]:
    """`made_from` is its lineage."""
    made = made_from[manifest.subject] if manifest.kind == "export" else manifest
    if not isinstance(made, MixtureManifest):
        yield _part(made.subject, made.tokens, made, made_from)
        return
    for member in made.details.members:
        whole = made_from[made.input_name(member.name.partition(":")[0])]
        source = made_from[made.input_name(whole.details.source)] if isinstance(whole, SubsetManifest) else whole
        yield _part(member.name, member.tokens, source, made_from)


def origin_of(raw: RawManifest) -> dict[str, Any]:
    """pretok 0.1.0 recorded what follows a quote or a space in a URL's query. No new card may repeat that."""
    names = {entry.name for entry in raw.entries}

    def without_query(written: str) -> str:
        url = public_url(written)
        if url in names or not url.startswith(("http://", "https://")):
            return url
        return next((url[: end.start()] for end in re.finditer("[\\s'\"]", url) if url[: end.start()] in names), url)

    return map_strings(raw.details.origin, without_query)


def _part(name: str, tokens: int, source: Manifest, made_from: Mapping[str, Manifest]) -> Part:
    raw = made_from[raw_name(source.subject)].of_kind(RawManifest)
    origin = origin_of(raw)
    if hub := origin.get("hub"):
        said = "/".join(filter(None, [hub["dataset"], hub.get("config"), hub.get("data_dir")]))
        said += f"@{raw.details.revision[:12]}" if raw.details.revision else ""
    else:
        files = origin.get("files", {})
        said = some_of(list(dict.fromkeys([*files.get(TRAIN, ()), *(one for its in files.values() for one in its)])))
    return Part(name, tokens, said, source.basis.options.get("license", "not given"))
