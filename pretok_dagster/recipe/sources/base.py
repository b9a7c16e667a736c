"""The keys that the kinds of source share, and the presets."""

import codecs
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pretok_dagster.core.families import Family
from pretok_dagster.core.safe_text import quote
from pretok_dagster.core.schema import DOCUMENT_COLUMNS, TOKEN_COLUMNS
from pretok_dagster.recipe.attributes import AnyAttribute
from pretok_dagster.recipe.fields import (
    ByteCount,
    InvalidKey,
    Length,
    Name,
    Section,
    Share,
    Split,
    Text,
    TokenCount,
    as_list,
    shorthand_for,
)
from pretok_dagster.recipe.formats import Format
from pretok_dagster.recipe.key_marks import NO_KEY, OF_READING, OF_RECORDS, OF_TOKENS, StoredKey, enters
from pretok_dagster.recipe.sources.built_in_transforms import PARAMETERS, check_arguments
from pretok_dagster.recipe.sources.conditions import Wanted

PRESETS: dict[str, dict[str, Any]] = {
    "pile": {
        "min_chars": 129,
        "group_by": "meta.pile_set_name",
        "keep_fields": {"pile_set_name": "meta.pile_set_name"},
    },
    "humaneval": {"completion": "canonical_solution", "keep_fields": ["task_id", "entry_point", "test"]},
}


def _by_name(written: Any) -> Any:
    return written if isinstance(written, dict) else {str(name): name for name in as_list(written)}


def preset_fields(kind: str) -> list[str]:
    """The fields that a preset keeps unasked."""
    return list(_by_name(PRESETS.get(kind, {}).get("keep_fields", {})).values())


def _count_or_share(written: Any) -> Any:
    if not (isinstance(written, str) and written.endswith("%")):
        if isinstance(written, float) and 0 < written < 1:
            raise ValueError(f"write a share with a percent sign: {100 * written:g}%")
        return None if written is None else _RECORD_COUNT.validate_python(written)
    if not re.fullmatch(r"\d{1,3}(\.\d{1,12})? ?%", written) or not 0 < float(written[:-1]) <= 100:
        raise ValueError(f"expected a share above 0% and up to 100%, not {quote(written)}")
    return written.replace(" ", "")


def _local_function(written: str) -> str:
    file, _, name = written.rpartition(":")
    if "://" in written or "::" in written:
        raise ValueError("a transform is run only from a local file; save it beside the recipe")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"expected a Python file and a function in it, such as clean.py:clean, not {quote(written)}")
    return written


def _transform(written: str) -> str:
    if written.isidentifier() and written not in PARAMETERS:
        raise ValueError(
            f"expected {', '.join(PARAMETERS)}, or a Python file and a function in it, such as clean.py:clean, "
            f"not {quote(written)}"
        )
    return written if written in PARAMETERS else _local_function(written)


def _field_or_false(written: Any) -> Any:
    if written is True or written == "" or isinstance(written, list | dict):
        raise ValueError("expected the name of a field, or false")
    return written


FieldsByName = Annotated[
    dict[Text, Text], BeforeValidator(_by_name, json_schema_input_type=str | list[str] | dict[str, str])
]
BoolOrAuto = Annotated[
    bool | None,
    BeforeValidator(lambda said: None if said == "auto" else said, json_schema_input_type=bool | Literal["auto", None]),
]
FieldOrFalse = Annotated[Text | Literal[False] | None, BeforeValidator(_field_or_false)]
_RECORD_COUNT: TypeAdapter[int] = TypeAdapter(TokenCount, config=Section.model_config)
Function = Annotated[str, AfterValidator(_transform)]
Paths = Annotated[list[Text], Field(min_length=1), BeforeValidator(as_list)]


class Hub(Section):
    """A dataset on the Hugging Face Hub, or a local folder laid out like one."""

    dataset: Text
    """The dataset's id, or its folder."""
    config: Text | None = None
    """Which of its configurations to read."""
    data_dir: Text | None = None
    """A folder within the dataset, as in `load_dataset`."""
    split: Split | None = None
    """The one split to read. Default: every split for a source, and `test` for an eval."""
    revision: Text | None = None
    """A branch, tag or commit."""


class Source(Section):
    """The keys of every source and eval."""

    default_split: ClassVar[str] = "train"
    # The name of the kind's two modules: its parser in `records/kinds` and its encoder in `tokenizing/kinds`.
    kind_module: ClassVar[str]
    family: ClassVar[Family] = "sequence"
    is_eval: ClassVar[bool] = False
    holds_ids: ClassVar[bool] = False

    kind: str
    """For a source: `text`, `pile`, `prompt_completion`, `chat`, `preference`, `feedback`, `prompt` or `pretokenized`.
    For an eval: `prompt_completion` or `humaneval`."""
    files: Annotated[dict[Split, Paths] | None, NO_KEY] = Field(None, min_length=1)
    """A file, folder or glob, a list of those, or a mapping from splits to those."""
    exclude: Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str]), NO_KEY] = []
    """Globs to leave out. One without `/` matches a name at any depth."""
    hub: Annotated[Hub | None, BeforeValidator(shorthand_for("dataset"), json_schema_input_type=str | Hub), NO_KEY] = (
        None
    )
    """A Hub dataset in place of `files`: its id, or a mapping with `dataset`."""
    license: Annotated[Text | None, NO_KEY] = None
    """The data's licence, as free text, for dataset cards and the report."""
    format: Annotated[Format | None, NO_KEY] = None
    """`jsonl`, `json`, `parquet`, `arrow`, `csv`, `tsv`, `text`, `warc`, `wet` or `html`. Default: what each file's
    extension says."""
    encoding: Annotated[str, OF_READING] = "utf-8-sig"
    """A text encoding, such as `cp1252`. A byte order mark of UTF-16 or UTF-32 overrules it."""
    delimiter: Annotated[str | None, OF_READING] = None
    """The character between cells. Default: found from the header."""
    transform: Annotated[
        list[Function], BeforeValidator(as_list, json_schema_input_type=str | list[str]), OF_RECORDS
    ] = []
    """`clean.py:function`, `c4_lines` or `mask_pii`, or a list that runs in order. All other keys see its result."""
    transform_args: Annotated[dict[Text, Any], OF_RECORDS] = Field({}, repr=False)
    """Keyword arguments. Each function gets those that it has parameters for."""
    transform_files: Annotated[
        list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str]), OF_RECORDS
    ] = []
    """Files or folders that `transform` reads where pretok cannot see it."""
    keep_fields: FieldsByName = {}
    """Fields to carry along as columns: a list, or a mapping from new names to fields."""
    field_types: dict[Text, Literal["int", "float", "bool", "json", "text"]] = {}
    """Each kept field's type: `int`, `float`, `bool`, `json` or, by default, `text`. A value that does not fit is a bad
    row."""

    max_document_bytes: Annotated[ByteCount, OF_READING] = Field(64 * 2**20, json_schema_extra={"default": "64MiB"})
    """A larger record is a bad row. At most `1GiB`."""

    _names_splits: bool = PrivateAttr(False)
    _shown_args: dict[str, Any] | None = PrivateAttr(None)

    def settings(self, *without: str) -> dict[str, Any]:
        """`transform_args` is as it was typed, since a `${VARIABLE}` there may hold a secret."""
        settings = super().settings(*without)
        if "transform_args" in settings and self._shown_args is not None:
            settings["transform_args"] = self._shown_args
        return settings

    def settings_in(self, key: StoredKey) -> dict[str, Any]:
        """Those that enter that key."""
        return self.settings(*(name for name, field in type(self).model_fields.items() if not enters(field, key)))

    @property
    def names_splits(self) -> bool:
        """Whether `files` was written as a mapping, so that the user has said which split each file is."""
        return self._names_splits

    @property
    def skips_bad_rows(self) -> bool:
        return False

    @property
    def most_dropped(self) -> float:
        """The share of its records that may be bad or overlong."""
        return 0

    @property
    def taken(self) -> int | str | None:
        """How many records of each split it takes, or what share. None is all."""
        return None

    @property
    def user_functions(self) -> list[str]:
        """The part of `transform` that is not built in."""
        return [name for name in self.transform if name not in PARAMETERS]

    @property
    def text_field(self) -> str | None:
        """The field that holds all of a record's text, for a kind that has one."""
        return None

    @model_validator(mode="wrap")
    @classmethod
    def _remember_spelling(cls, written: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        source = validate(written)
        if isinstance(written, dict):
            source._names_splits = isinstance(written.get("files"), dict)
        return source

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, written: Any) -> Any:
        if not isinstance(written, dict) or not (preset := PRESETS.get(str(written.get("kind")))):
            return written
        kept = {**_by_name(preset["keep_fields"]), **_by_name(written.get("keep_fields") or {})}
        replaced = {key.removesuffix("_template") for key in map(str, written)}
        return {**{key: preset[key] for key in preset.keys() - replaced}, **written, "keep_fields": kept}

    @field_validator("files", mode="before", json_schema_input_type=str | list[str] | dict[str, str | list[str]])
    @classmethod
    def _by_split(cls, written: Any) -> Any:
        return shorthand_for(cls.default_split)(written)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except (LookupError, UnicodeError):
            raise ValueError(f"{quote(name)} is no text encoding; try utf-8, utf-16 or cp1252") from None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, written: str | None, info: ValidationInfo) -> str | None:
        if written is not None and len(written) != 1:
            raise ValueError('expected one character; write a tab as "\\t", in double quotes')
        if written and (named := info.data.get("format")) not in (None, "csv", "tsv"):
            raise ValueError(f"it parts the cells of CSV and TSV, but `format` is {named}")
        return written

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.files is None) == (self.hub is None):
            raise InvalidKey("give either `files` or `hub`, not both" if self.hub else "give either `files` or `hub`")
        if self.transform_args and not self.transform:
            raise InvalidKey("there is no `transform` to take them", "transform_args")
        if self.transform_files and not self.user_functions:
            raise InvalidKey("there is no `transform` to read them", "transform_files")
        check_arguments(self.transform, self.transform_args)
        if "c4_lines" in self.transform and not self.text_field:
            raise InvalidKey("`c4_lines` edits pages, so it needs `kind: text`", "transform")
        if "mask_pii" in self.transform and self.holds_ids:
            raise InvalidKey("`mask_pii` edits text, and this source holds token ids", "transform")
        if any("://" in entry for entry in self.transform_files):
            raise InvalidKey("only local files can be listed; save a copy beside the recipe", "transform_files")
        for name in self.keep_fields:
            if name in TOKEN_COLUMNS or name in DOCUMENT_COLUMNS:
                raise InvalidKey(
                    f"`{name}` is one of pretok's own columns; keep it under a new name: {{original_{name}: {name}}}",
                    "keep_fields",
                )
        return self

    def _refuse_both(self, *keys: str) -> None:
        if self.model_fields_set.issuperset(keys):
            raise InvalidKey(f"give either `{keys[0]}` or `{keys[1]}`, not both", keys[1])


class TrainingSource(Source):
    """The keys of every source. An eval has none of them, since it drops no row."""

    on_bad_row: Annotated[Literal["fail", "skip"], OF_RECORDS] = "fail"
    """`fail` stops at a faulty record, and `skip` drops and counts it."""
    max_dropped: Annotated[Share, OF_RECORDS] = 0.05
    """The build fails if a larger share is bad or overlong."""
    group_by: Text | None = None
    """A field whose values a mixture can address as `source:value`."""
    where: dict[Text, Wanted] = {}
    """Fields, each with its allowed values or a condition."""
    attributes: dict[Name, AnyAttribute] = Field({}, exclude=True)
    """Values for each record, by name."""
    take: Annotated[int | str | None, BeforeValidator(_count_or_share), OF_RECORDS] = None
    """Keeps the first records of each split, such as `50k` or `20%`."""

    @property
    def skips_bad_rows(self) -> bool:
        return self.on_bad_row == "skip"

    @property
    def most_dropped(self) -> float:
        return self.max_dropped

    @property
    def taken(self) -> int | str | None:
        return self.take


class SpecialText(Section):
    special_token_text: Annotated[Literal["plain", "parse"] | list[Text], OF_TOKENS] = "plain"
    """Whether special tokens in a record stay text (`plain`) or become tokens (`parse`). A list parses only those."""


class Capped(Section):
    max_document_tokens: Annotated[Length | None, OF_TOKENS] = None
    """Cuts a longer document, which then has no EOS."""


class WithEnds(SpecialText):
    bos: Annotated[BoolOrAuto, OF_TOKENS] = Field(None, json_schema_extra={"default": "auto"})
    """Whether a document starts with BOS: `true`, `false` or `auto` (if the tokenizer adds one)."""
    eos: Annotated[bool, OF_TOKENS] = True
    """Whether a document ends with EOS."""


class LengthFiltered(Section):
    min_chars: int = Field(0, ge=0)
    """Drops a record whose text is shorter."""
    max_chars: int | None = Field(None, gt=0)
    """Drops a record whose text is longer."""

    @field_validator("max_chars")
    @classmethod
    def _above_minimum(cls, most: int | None, info: ValidationInfo) -> int | None:
        if most is not None and most < info.data.get("min_chars", 0):
            raise ValueError(f"it is below `min_chars` ({info.data['min_chars']}), so nothing would be kept")
        return most
