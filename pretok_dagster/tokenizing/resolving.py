"""Load a tokenizer with `transformers`, once, and reduce it to what workers need."""

import json
import os
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

import tokenizers
import xxhash

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import public_url, redact
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.tokenizing.lost_text import drops_characters
from pretok_dagster.tokenizing.plain_text import copy_token
from pretok_dagster.tokenizing.pretrained import files_of, rebuilding_notice, tokenizer_file
from pretok_dagster.tokenizing.turn_markers import turn_markers

_RARE_TEXT = "\U00013000 \U0001d11e \ua66e \U0002a6d6 \U000f0000 \x04 \u0800 \u07ca"


@dataclass(frozen=True)
class Changes:
    """The recipe's keys of these names. `markers` are those of its sources' `fim`."""

    name: str
    add_tokens: list[str] = field(default_factory=list)
    eos_token: str | None = None
    pad_token: str | None = None
    backend: Literal["transformers", "file"] = "transformers"
    markers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Resolved:
    """`files` is a folder that `AutoTokenizer.from_pretrained` loads, with the recipe's changes in it."""

    tokenizer: Tokenizer
    backend_json: str
    files: dict[str, bytes]
    warnings: list[str]


def resolve_tokenizer(
    origin: str, options: Changes, commit: str | None = None, chat_template: str | None = None
) -> Resolved:
    """`origin` is a local folder, or a Hub id to load at `commit`. `chat_template` is the template's text."""
    name = public_url(options.name)
    if options.backend == "file":
        loaded, notice = _load_file(origin, commit), None
    else:
        loaded = load_pretrained(origin, commit)
        notice = rebuilding_notice(loaded, tokenizer_file(origin, commit))
    backend = loaded.backend_tokenizer
    for key, token in (("eos_token", options.eos_token), ("pad_token", options.pad_token)):
        if token is not None:
            if backend.token_to_id(token) is None and token not in options.add_tokens:
                raise RecipeError(
                    f"tokenizer.{key}: {token!r} is not a token of {name}. Choose one that is, or add it with "
                    "`add_tokens`."
                )
            setattr(loaded, key, token)
    if loaded.pad_token is None:
        loaded.pad_token = loaded.eos_token
    if chat_template is not None:
        loaded.chat_template = chat_template
    templates = loaded.chat_template or {}
    templates = {"default": templates} if isinstance(templates, str) else dict(templates)
    named_tokens = json.loads(json.dumps(loaded.special_tokens_map, default=str))

    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    structure = {named_tokens.get(key) for key in ("bos_token", "eos_token", "pad_token")} | {*options.markers}
    structure |= turn_markers(templates.values(), [*known, *options.add_tokens], named_tokens)
    _add_tokens(loaded, [token for token in options.add_tokens if token not in known], structure)
    backend.no_truncation()
    backend.no_padding()
    files = files_of(loaded)

    # From here on the backend is pretok's own copy. The trainer's keeps the flags that it came with.
    bos_id, adds_bos = _bos(loaded)
    flag_as_special(backend, structure)
    backend.post_processor = None
    if getattr(backend.model, "dropout", None):
        backend.model.dropout = None
    backend_json = backend.to_str()
    added = sorted(backend.get_added_tokens_decoder().items())
    special_tokens = {token.content: id_ for id_, token in added if token.special}
    unk_id = _unk_id(backend)
    tokenizer = Tokenizer(
        name=name,
        identity=xxhash.xxh3_128_hexdigest(backend_json.encode()),
        vocab_size=max(backend.get_vocab().values()) + 1,
        bos_id=bos_id,
        eos_id=loaded.eos_token_id,
        pad_id=loaded.pad_token_id,
        adds_bos=adds_bos,
        special_tokens=special_tokens,
        named_tokens=named_tokens,
        chat_templates=templates,
        added_tokens=[token.content for _, token in added if not token.special],
        forgeable_ids=[id_ for id_ in _forgeable_ids(backend, special_tokens) if id_ != unk_id],
        unk_id=unk_id,
        drops_characters=drops_characters(backend),
    )
    return Resolved(tokenizer, backend_json, files, [notice] if notice else [])


def _add_tokens(loaded: Any, tokens: list[str], structure: Container[str]) -> None:
    """In order, which decides their ids. Each is matched in the text as it is written, not as it is normalized."""
    for is_structure, group in groupby(tokens, structure.__contains__):
        if is_structure:
            loaded.add_special_tokens({"extra_special_tokens": list(group)}, replace_extra_special_tokens=False)
        else:
            loaded.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in group])


def flag_as_special(backend: tokenizers.Tokenizer, tokens: Container[str]) -> None:
    """Those of the tokens that are added ones. They keep their ids, and match as before where they are parsed."""
    for token in backend.get_added_tokens_decoder().values():
        if token.content in tokens and not token.special:
            backend.add_special_tokens([copy_token(token, token.content, special=True)])


def _unk_id(backend: tokenizers.Tokenizer) -> int | None:
    """The model's, not the config's: GPT-2 calls its EOS `unk_token`, and never gives it for a text."""
    model = backend.model
    if isinstance(model, tokenizers.models.Unigram):
        unk_id = json.loads(model.__getstate__())["unk_id"]
    else:
        unk_id = model.token_to_id(model.unk_token) if model.unk_token else None
    return unk_id if unk_id is not None and unk_id in backend.encode(_RARE_TEXT).ids else None


def _forgeable_ids(backend: tokenizers.Tokenizer, special_tokens: dict[str, int]) -> list[int]:
    """Unigram models list the special tokens among their words."""
    backend.encode_special_tokens = True
    return [
        id_
        for token, id_ in special_tokens.items()
        if backend.model.token_to_id(token) is not None and id_ in backend.encode(f"{token} a{token}").ids
    ]


def import_transformers() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer  # noqa: F401


class NotDownloaded(RecipeError):
    """The Hub did not give a tokenizer's files, and may do so later."""


def load_pretrained(origin: str, commit: str | None = None) -> Any:
    import_transformers()
    from transformers import AutoTokenizer

    # With `mistral-common` installed, a `tekken.json` would otherwise be loaded by that, with no `tokenizers` backend.
    return _load(AutoTokenizer, origin, commit, mistral_format=False)


def _load_file(origin: str, commit: str | None) -> Any:
    """`tokenizer.json` as it is. Some models leave it to their class to say which tokens are BOS and EOS."""
    import_transformers()
    from transformers import PreTrainedTokenizerFast

    named: dict[str, str] = {}
    with suppress(RecipeError):  # The file may serve where the class does not.
        named = load_pretrained(origin, commit).special_tokens_map
    loaded = _load(PreTrainedTokenizerFast, origin, commit)
    if tokenizer_file(origin, commit) is None:
        raise RecipeError(f"`backend: file`, but the tokenizer {origin} has no tokenizer.json. Remove the key.")
    for key, token in named.items():
        if key not in loaded.special_tokens_map and loaded.backend_tokenizer.token_to_id(token) is not None:
            loaded.add_special_tokens({key: token})
    return loaded


def _load(loader: Any, origin: str, commit: str | None, **options: Any) -> Any:
    try:
        loaded = loader.from_pretrained(origin, revision=commit, trust_remote_code=False, **options)
    except Exception as error:  # noqa: BLE001 - `tokenizers` raises a bare Exception for a damaged file
        cause = redact(str(error).strip().partition("\n")[0])
        raise (NotDownloaded if commit and isinstance(error, OSError) else RecipeError)(
            f"Cannot load the tokenizer {origin}: {cause}\nName a Hub id or a folder that holds a tokenizer.json. "
            "pretok runs no code from a model's repository."
        ) from None
    if not hasattr(loaded, "backend_tokenizer"):
        raise RecipeError(f"The tokenizer {origin} has no `tokenizers` backend. Name one that has a tokenizer.json.")
    if loaded.vocab_size <= len(loaded.all_special_ids):
        raise RecipeError(f"The tokenizer {origin} has no vocabulary. Name a folder that holds a tokenizer.json.")
    return loaded


def _bos(loaded: Any) -> tuple[int | None, bool]:
    """The id that starts a document, and whether the tokenizer puts it there by itself."""
    encoding = loaded.backend_tokenizer.encode("a", add_special_tokens=True)
    if encoding.ids and encoding.special_tokens_mask[0]:
        return encoding.ids[0], True
    return loaded.bos_token_id, False
