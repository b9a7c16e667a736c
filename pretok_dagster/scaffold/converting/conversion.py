"""The keys of a recipe, as a trainer's config fills them in, and what could not be carried over."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.scaffold.converting.places import Place, Places
from pretok_dagster.scaffold.converting.settings import Settings, Unconvertible

MIXTURE = "all"


@dataclass
class Conversion:
    """`left` describes each data setting that the recipe does not follow. `files` go beside the recipe, by name."""

    trainer: str
    places: Places
    tokenizer: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    mixture: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    trainer_lines: list[str] = field(default_factory=list)

    @property
    def family(self) -> str:
        kind = next(iter(self.sources.values()))["kind"]
        return kind if kind in FAMILY_COLUMNS else "sequence"

    @property
    def held_out_split(self) -> str | None:
        splits = {*self.splits.values(), *["validation"] * ("validation" in self.mixture)}
        return next((split for split in ("validation", "test") if split in splits), None)

    def add_source(self, stem: str, place: Place, options: dict[str, Any]) -> str:
        """Returns the name that it got."""
        stem = name = re.sub("[^a-z0-9]+", "_", stem.lower()).strip("_")[:40] or "data"
        number = 1
        while name in ("tokenizer", MIXTURE, *self.sources):
            name = f"{stem}_{(number := number + 1)}"
        self.sources[name] = {"kind": options["kind"], **place.keys, **options}
        if options["kind"] != "pretokenized":
            # Both trainers take the text of a special token for that token, wherever it stands.
            self.sources[name]["special_token_text"] = "parse"
        self.splits[name] = place.split
        return name

    @contextmanager
    def one_dataset(self) -> Iterator[None]:
        """A dataset that cannot be converted is left out, and the others go on."""
        try:
            yield
        except Unconvertible as why:
            self.left.append(f"{why} The dataset is left out.")

    def require_training_data(self, config: Settings, key: str) -> None:
        if "train" not in self.splits.values():
            refusals = [why.removesuffix(" The dataset is left out.") for why in self.left if why.endswith("left out.")]
            raise Unconvertible("\n".join(refusals) or config.about(key, "The config names no data to train on."))

    def leave(self, settings: Settings, key: str, why: str) -> None:
        if (told := settings.about(key, why)) not in self.left:
            self.left.append(told)

    def leave_given(self, settings: Settings, reasons: Mapping[str, str]) -> None:
        for key, why in reasons.items():
            if settings.get(key):
                self.leave(settings, key, why)

    def leave_unasked(self, settings: Settings) -> None:
        """Without their values, since an unknown key may hold a secret."""
        self.left += [
            settings.about(key, "pretok has no such setting.", with_value=False) for key in settings.unasked()
        ]

    def hold_out(self, config: Settings, key: str) -> None:
        if (size := config.number(key)) >= 1:
            self.leave(config, key, "pretok holds out a share, not a count. Set the mixture's `validation`.")
        elif size:
            self.mixture["validation"] = size

    def add_tokens(self, tokens: list[str]) -> None:
        if tokens:
            self.tokenizer["add_tokens"] = list(dict.fromkeys([*self.tokenizer.get("add_tokens", ()), *tokens]))

    def use_template(self, name: str, text: str) -> None:
        self.files[name] = text
        self.tokenizer["chat_template"] = name

    def name_tokenizer(self, config: Settings, keys: tuple[str, ...], revision_key: str) -> None:
        """By the first of `keys` that is given."""
        name = next(filter(None, map(config.text, keys)), "")
        if not name:
            raise config.refusal(keys[-1], "The config names no model.")
        folder: Path | None = self.places.find(name)
        self.tokenizer["name"] = self.places.written(name) if folder or name.startswith((".", "/", "~")) else name
        if not folder and (revision := config.text(revision_key)):
            self.tokenizer["revision"] = revision
