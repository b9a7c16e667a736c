"""Which tokenizer an output has, and which mixtures it follows, from the inputs that its manifest records."""

from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import TokenizerManifest
from pretok_dagster.store.versions import TOKENIZER, input_of


def tokenizer_used(store: Folder, manifest: Manifest) -> TokenizerManifest:
    return input_of(store, manifest, TOKENIZER).of_kind(TokenizerManifest)


def originals(store: Folder, manifest: Manifest) -> list[Manifest]:
    """The mixture under its `same_documents_as`, the one under that mixture's, and so on."""
    if not (name := manifest.basis.options.get("same_documents_as")):
        return []
    original = input_of(store, manifest, name)
    return [original, *originals(store, original)]


def phases_before(store: Folder, manifest: Manifest) -> list[Manifest]:
    """The versions that it was built on, of the mixtures under its `after`. A copy has those of its original."""
    copied = originals(store, manifest)
    selector = copied[-1] if copied else manifest
    inputs = (input_of(store, selector, name) for name in selector.inputs)
    return [one for one in inputs if one.kind == "mixture"]


def pinned(manifest: Manifest) -> str:
    """As `after` and `pretok diff` take it, such as `main@5fa4c7ab`."""
    return f"{manifest.name}@{manifest.version[:8]}"
