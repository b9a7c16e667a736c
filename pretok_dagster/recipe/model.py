"""The recipe's top level."""

import re
import zoneinfo
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.families import FAMILY_COLUMNS, Family
from pretok_dagster.core.output_names import side_name
from pretok_dagster.core.safe_text import public_url, quote, some_of
from pretok_dagster.core.schema import DOCUMENT_COLUMNS, TOKEN_COLUMNS
from pretok_dagster.core.url_variables import UrlVariables
from pretok_dagster.io.credentials import origin_of, unowned_credential
from pretok_dagster.io.location import Location
from pretok_dagster.recipe.attributes import CHARS, Attribute, Subset
from pretok_dagster.recipe.crawls import holds_pages
from pretok_dagster.recipe.family_rules import check_field_types, fitted_to_family
from pretok_dagster.recipe.fields import InvalidKey, Name, Section, Text, as_list, folded, shorthand_for, suggest
from pretok_dagster.recipe.formats import EXTRACTED_FORMATS
from pretok_dagster.recipe.mixture_links import in_building_order, links_of, with_inherited_keys
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.recipe.sources.prompt_completion import Eval
from pretok_dagster.recipe.sources.registry import AnySource
from pretok_dagster.recipe.sources.text import Fim, TextSource
from pretok_dagster.recipe.subset_rules import check_subsets
from pretok_dagster.recipe.tokenizer_rules import check_tokenizers

STORE_FOLDERS = ("shards", "scratch", "leases")
"""The store's own top-level folders, which no recipe may be named after."""
_CRON_WORDS = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_CRON_RANGES = (range(60), range(24), range(1, 32), range(1, 13), range(8))


class TokenizerOptions(Section):
    """A tokenizer, and what to change in it."""

    name: Text
    """A Hub id or a folder."""
    revision: Text | None = None
    """A branch, tag or commit."""
    chat_template: Text | None = None
    """A Jinja file, in place of the tokenizer's own template."""
    add_tokens: Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])] = []
    """Tokens to add. One that is already there keeps its id."""
    pad_token: Text | None = None
    """The token that pads rows. Default: the tokenizer's own, else EOS."""
    eos_token: Text | None = None
    """The token that ends a document. Default: the tokenizer's own."""
    backend: Literal["transformers", "file"] = "transformers"
    """`transformers` gives the ids of `AutoTokenizer`, and `file` those of `tokenizer.json`."""

    engine: Literal["auto", "reference"] = "auto"
    """`auto` uses the fast engine where it is exact. `reference` never does."""


AnyTokenizer = Annotated[
    TokenizerOptions, BeforeValidator(shorthand_for("name"), json_schema_input_type=str | TokenizerOptions)
]


class ExecutorOptions(Section):
    """Where the work runs."""

    workers: int | None = Field(None, gt=0)
    """The number of local processes. Default: the usable cores."""
    dask: Text | None = None
    """The address of a Dask scheduler."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.workers and self.dask:
            raise InvalidKey("give either `workers` or `dask`, not both")
        return self


class Recipe(Section):
    """A pretok recipe. Relative paths start at the recipe's folder, and any path may be an fsspec URL."""

    version: Annotated[Literal[1], BeforeValidator(lambda said: 1 if said == "1" else said)] = 1
    """The version of the recipe format."""
    name: Name = "pretok"
    """Prefixes asset keys and store folders. The default is the recipe file's name."""
    store: Text = Field("store", repr=False)
    """The folder or URL for all that is built."""
    storage_options: dict[str, dict[str, Any]] = Field({}, repr=False, exclude=True)
    """fsspec options for each protocol or origin."""
    tokenizer: AnyTokenizer
    """A Hub id, a folder, or a mapping with `name`."""
    tokenizers: dict[Name, AnyTokenizer] = {}
    """More tokenizers, by name."""
    executor: ExecutorOptions = Field({}, validate_default=True)
    """Where the work runs."""
    schedule: str | None = None
    """A cron line for Dagster's daemon."""
    timezone: str = "UTC"
    """The schedule's time zone."""
    watch: bool = False
    """Whether Dagster's daemon builds when an input changes."""
    settle: float = Field(30, ge=0)
    """Seconds that a file must stay unchanged before the daemon takes it."""
    blocklist: Text | None = None
    """A local YAML file of texts, values and domains, whose records and their copies are dropped everywhere."""
    sources: dict[Name, AnySource] = {}
    """Training data, by name."""
    subsets: dict[Name, Subset] = {}
    """Parts of sources, by name."""
    evals: dict[Name, Eval] = {}
    """Benchmarks, by name."""
    mixtures: dict[Name, Mixture] = {}
    """What trainers load, by name."""

    _path: Path = PrivateAttr(default_factory=lambda: Path("pretok.yaml").absolute())
    _url_variables: dict[str, UrlVariables] = PrivateAttr({})

    @property
    def path(self) -> Path:
        """The file that this recipe was read from."""
        return self._path

    @property
    def fims(self) -> dict[str, Fim]:
        """By the name of each source that has one."""
        return {name: one.fim for name, one in self.sources.items() if isinstance(one, TextSource) and one.fim}

    def locate(self, written: str) -> Location:
        """What a path or URL in this recipe points to."""
        location = Location.parse(written, self.path.parent, self.storage_options)
        return replace(location, variables=self._url_variables.get(written, location.variables))

    def shown(self, written: str) -> str:
        """A path or URL of this recipe as it may be recorded: with no login or query, and with variables by name."""
        return self._url_variables.get(written, UrlVariables()).hide(public_url(written))

    def name_of(self, location: Location) -> str:
        """What messages and manifests call a file: its path from the recipe's folder, or its URL with no secret."""
        return location.variables.hide(location.name_from(self.path.parent))

    def source(self, name: str) -> Source:
        """The source, the eval or the side file of this name."""
        return self.sources.get(name) or self.evals.get(name) or self.side_files[name]

    def has_records(self, name: str) -> bool:
        """Whether a source's records are made once and stored: it has a `transform`, or its text is extracted."""
        source = self.source(name)
        if source.transform or source.format:
            return bool(source.transform) or source.format in EXTRACTED_FORMATS
        if name not in self._holds_pages:
            entries = (entry for some in (source.files or {}).values() for entry in some)
            self._holds_pages[name] = any(holds_pages(self.locate(entry)) for entry in entries)
        return self._holds_pages[name]

    @cached_property
    def _holds_pages(self) -> dict[str, bool]:
        """A folder is looked into once, so that the graph does not change under a run."""
        return {}

    @property
    def side_files(self) -> dict[str, Source]:
        """Those of all attributes. Each is listed and read as a source is."""
        return {
            side_name(source, name): TextSource.model_validate(
                {"kind": "text", "files": one.files, "format": one.format, "text": one.field}
            )
            for source, options in self.sources.items()
            for name, one in options.attributes.items()
            if one.files
        }

    def chain_of(self, name: str) -> list[str]:
        """A source or a subset, and all that it is part of. The source comes last."""
        return [name, *self.chain_of(self.subsets[name].source)] if name in self.subsets else [name]

    def root_of(self, name: str) -> str:
        return self.chain_of(name)[-1]

    def attributes_of(self, source: str) -> dict[str, Attribute]:
        """Those that it lists, and the fields that its subsets name."""
        subsets = (subset for name, subset in self.subsets.items() if self.root_of(name) == source)
        named = {name: self.implied_attribute(name) for subset in subsets for name in subset.attributes}
        listed = self.sources[source].attributes
        return listed | {name: attribute for name, attribute in named.items() if name not in listed}

    @staticmethod
    def implied_attribute(name: str) -> Attribute:
        """What a name stands for that no source lists."""
        return Attribute.model_validate({"function" if name == CHARS else "field": name})

    def tokenizer_named(self, name: str | None) -> TokenizerOptions:
        return self.tokenizers[name] if name else self.tokenizer

    def tokenizers_of(self, source: str) -> list[str | None]:
        """Those that tokenize a source or an eval, by name. None is the default, which a source in no mixture has."""
        if source in self.evals:
            return [self.evals[source].tokenizer]
        used = {mixture.tokenizer for mixture in self.mixtures.values() if source in mixture.source_names}
        return [name for name in (None, *self.tokenizers) if name in used] or [None]

    def sources_of(self, mixture: Mixture) -> dict[str, Source]:
        return {name: self.sources[name] for name in mixture.source_names}

    def family(self, name: str) -> Family:
        """That of the source, eval or mixture of this name."""
        return self.source(self.mixtures[name].source_names[0] if name in self.mixtures else self.root_of(name)).family

    def field_types(self, mixture: str) -> dict[str, str]:
        """The type of every field that one of the mixture's sources keeps."""
        sources = self.sources_of(self.mixtures[mixture]).values()
        return {name: source.field_types.get(name, "text") for source in sources for name in source.keep_fields}

    def require(self, name: str) -> None:
        """Raise unless a source, eval or mixture has this name."""
        names = [*self.sources, *self.subsets, *self.evals, *self.mixtures]
        if name not in names:
            raise RecipeError(f"{self.path} has no source, eval or mixture {name!r}. {suggest(name, names)}")

    @field_validator("name")
    @classmethod
    def _not_a_store_folder(cls, name: str) -> str:
        if name.lower() in STORE_FOLDERS:
            raise ValueError(f"the store uses the folder {name!r} itself; choose another name")
        return name

    @field_validator("blocklist")
    @classmethod
    def _has_room_for_a_lock(cls, written: str | None) -> str | None:
        if written and ("://" in written or Path(written).stem in ("pretok", "") or Path(written).suffix == ".lock"):
            raise ValueError("name a local file such as opt-outs.yaml; a build writes opt-outs.lock beside it")
        return written

    @field_validator("schedule")
    @classmethod
    def _cron_line(cls, line: str | None) -> str | None:
        """Dagster has the last word. This finds the common slips while their line is known."""
        if line is None or line in _CRON_WORDS:
            return line
        numbers = [re.findall(r"(?<![/#\d])\d{1,9}", part) for part in line.split()]
        if len(numbers) != 5 or any(int(n) not in _CRON_RANGES[at] for at in range(5) for n in numbers[at]):
            raise ValueError(f'{quote(line)} is no cron line; write minute, hour, day, month and weekday: "0 3 * * *"')
        return line

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{quote(name)} is no time zone; write one such as UTC or Europe/Oslo") from None
        return name

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.sources and not self.evals:
            raise InvalidKey("there is nothing to build; add `sources` or `evals`")
        taken = {"tokenizer": "the tokenizer"}
        for section in ("sources", "subsets", "evals", "mixtures"):
            for name in getattr(self, section):
                if folded(name) in taken:
                    raise InvalidKey(
                        f"the name {name!r} is taken by {taken[folded(name)]}; names must be unique", section, name
                    )
                taken[folded(name)] = f"{section}.{name}"
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for section, sources in (("sources", self.sources), ("evals", self.evals)):
            for name, source in sources.items():
                check_field_types(source, section, name)
        check_subsets(self)
        roots = {name: self.root_of(name) for name in self.subsets}
        for name, mixture in self.mixtures.items():
            mixture._roots = roots
            for key, wanted in links_of(mixture):
                self._require_in("mixtures", wanted, "mixtures", name, key, wanted)
        for name in in_building_order(self.mixtures):
            mixture = with_inherited_keys(self.mixtures, name)
            for wanted in mixture.decontaminate:
                self._require_in("evals", wanted, "mixtures", name, "decontaminate", wanted)
            for member in mixture.members:
                self._require_in("sources", member.source, "mixtures", name, "sources", member.name)
                wholes = (self.subsets.get(one) or self.sources[one] for one in self.chain_of(member.whole))
                if member.group is not None and not any(whole.group_by for whole in wholes):
                    section = "subset" if member.whole in self.subsets else "source"
                    message = f"{member.name!r} names a group, but {section} {member.whole!r} has no `group_by`"
                    raise InvalidKey(message, "mixtures", name, "sources", member.name)
            self.mixtures[name] = fitted_to_family(name, mixture, self.sources_of(mixture))
            self._check_columns(name)
        return self

    @model_validator(mode="after")
    def _check_tokenizers(self) -> Self:
        check_tokenizers(self)
        return self

    def _check_columns(self, name: str) -> None:
        sources = self.sources_of(self.mixtures[name])
        kept = [field for source in sources.values() for field in source.keep_fields]
        available = dict.fromkeys([*FAMILY_COLUMNS.get(self.family(name), TOKEN_COLUMNS), *DOCUMENT_COLUMNS, *kept])
        for missing in (column for column in self.mixtures[name].columns if column not in available):
            message = f"{quote(missing)} is not a column, nor in a source's `keep_fields`."
            raise InvalidKey(f"{message} {suggest(missing, available)}", "mixtures", name, "columns", missing)

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        for key in self.storage_options:
            if "${" in key:
                raise InvalidKey("variables are filled in only in values; write the origin out", "storage_options", key)
            if "://" not in key and "." in key:
                raise InvalidKey(f"an origin starts with its protocol; write `https://{key}`", "storage_options", key)
            if "://" in key and (public_url(key) != key or key.rstrip("/").count("/") != 2):
                raise InvalidKey(f"options are for a whole origin; write `{origin_of(key)}`", "storage_options", key)
        if unowned := unowned_credential(self.storage_options, self._paths()):
            protocol, key, origins = unowned
            raise InvalidKey(
                f"it may hold a credential, and would go to each of {some_of(origins)}. Say whose it is: move it from "
                f"`{protocol}:` to a key such as `{origins[0]}:`, also under `storage_options`",
                *("storage_options", protocol, key),
            )
        return self

    def _paths(self) -> list[str]:
        """Every path or URL that a build opens."""
        tokenizers = [self.tokenizer, *self.tokenizers.values()]
        paths = [self.store, *(one.name for one in tokenizers), *(one.chat_template for one in tokenizers)]
        for source in [*self.sources.values(), *self.evals.values(), *self.side_files.values()]:
            paths += [entry for entries in (source.files or {}).values() for entry in entries]
            if isinstance(source, TokenSource):
                paths.append(source.tokenized_with)
        return [path for path in paths if path]

    def _require_in(self, section: str, wanted: str, *place: str) -> None:
        if wanted not in (known := getattr(self, section)):
            others = [other for other in ("sources", "subsets", "evals", "mixtures") if wanted in getattr(self, other)]
            known = [*known, *self.subsets] if section == "sources" else known
            hint = f"That name is under `{others[0]}`." if others else suggest(wanted, known)
            raise InvalidKey(f"there is no {section.removesuffix('s')} {quote(wanted)}. {hint}", *place)
