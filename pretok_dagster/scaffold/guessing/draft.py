"""The text of a recipe for the files at a path."""

import os
from pathlib import Path
from typing import Any

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.safe_text import counted, quote, some_of
from pretok_dagster.recipe.sources.registry import SOURCE_MODELS
from pretok_dagster.scaffold.guessing.grouping import Group, group_files
from pretok_dagster.scaffold.guessing.guess import Guess
from pretok_dagster.scaffold.guessing.kept_fields import agree_on_types
from pretok_dagster.scaffold.guessing.mixtures import MIXTURE_NAMES, mixture_lines
from pretok_dagster.scaffold.guessing.names import listed
from pretok_dagster.scaffold.guessing.paths import Paths, name_for
from pretok_dagster.scaffold.guessing.recipe_text import HEAD, block, comment, entry, flow
from pretok_dagster.scaffold.guessing.source_trees import SourceTree, documents_at
from pretok_dagster.scaffold.guessing.trial import CHATML, Trial
from pretok_dagster.scaffold.guessing.unknown import TRANSFORM_FILE
from pretok_dagster.scaffold.guessing.url_secrets import MEANINGS, without_secrets

_MOST_UNKNOWN = 10
_MOST_FIELDS = 200


class Draft:
    """`files` is what to write, by path. `found` says what each source is, and `warnings` what to look at."""

    def __init__(self, given: str, recipe: Path, tokenizer: str) -> None:
        self.files: dict[Path, bytes] = {}
        self.found: list[str] = []
        self.warnings: list[str] = []
        self._recipe = recipe
        self._paths = documents_at(given, recipe, tokenizer) or Paths(given, recipe)
        self._names: dict[Group, str] = {}
        self._file_keys: dict[Group, dict[str, Any]] = {}
        self._variables: set[str] = set()
        files = self._paths.files
        self._tokenizer = self._loadable = tokenizer
        if os.path.isdir(tokenizer):
            self._loadable = os.path.abspath(tokenizer)
            self._tokenizer = self._paths.as_written(self._loadable)
            # The tokenizer's own JSON and text files are no data.
            files = [file for file in files if os.path.dirname(file.location.url) != self._loadable] or files
        groups = [self._paths.group()] if isinstance(self._paths, SourceTree) else group_files(files)
        for group in groups:
            self._place(group, is_alone=len(groups) == 1)
        agree_on_types([group.guess for group in groups if group.guess])
        self._warn_of_paths(groups)
        self.files[recipe] = "\n".join([*self._lines(groups), ""]).encode()
        for group in groups:
            self._describe(group)

    def _place(self, group: Group, is_alone: bool) -> None:
        """Give it a name, and the keys that say where its files are."""
        is_source = group.options["kind"] in SOURCE_MODELS
        splits = self._paths.by_split(group.files) if is_source else {"test": group.files}
        entries = {split: self._paths.entries(files) for split, files in splits.items()}
        # Beside other groups, the folder that all its paths share is likely theirs too.
        stem = name = name_for([path for some in entries.values() for path in some][: None if is_alone else 1])
        taken, number = {"tokenizer", *MIXTURE_NAMES, *self._names.values()}, 1
        while name in taken:
            name = f"{stem}_{(number := number + 1)}"
        self._names[group] = name

        written = {split: list(map(self._written, some)) for split, some in entries.items()}
        files: Any = {split: some[0] if len(some) == 1 else some for split, some in written.items()}
        default = "train" if is_source else "test"
        if list(splits) == [default] and self._paths.is_taken_as_it_is(entries[default]):
            files = files[default]
        self._file_keys[group] = {"files": files}
        folders = {file.name.rpartition("/")[0] for file in group.files}
        if copies := [copy for copy in self._paths.copies if copy.rpartition("/")[0] in folders]:
            self._file_keys[group]["exclude"] = copies

    def _written(self, path: str) -> str:
        written, variables = without_secrets(self._paths.as_written(path))
        self._variables.update(variables)
        return written

    def _warn_of_paths(self, groups: list[Group]) -> None:
        for variable in sorted(self._variables):
            self.warnings.append(
                f"The recipe holds no secret. Before you build, set {variable} to {MEANINGS[variable]}."
            )
        if copies := self._paths.copies:
            self.warnings.append(f"The recipe leaves out {some_of(copies)}: each lies beside a file of the same name.")
        for group in groups:
            if group.guess and group.options["kind"] in SOURCE_MODELS and self._paths.is_all_held_out:
                name = self._names[group]
                self.warnings.append(f"{name}: its files are named as held out, but the recipe makes them `train`.")

    def _describe(self, group: Group) -> None:
        if not group.guess:
            return
        name, files = self._names[group], self._file_keys[group]["files"]
        splits = f" ({', '.join(files)})" if isinstance(files, dict) else ""
        self.found.append(f"{name}: {flow(group.options)}, {counted(len(group.files), 'file')}{splits}")
        self.found += [f"  {remark}" for remark in _remarks(group, group.guess)]
        self.warnings += [f"{name}: {warning}" for warning in group.guess.warnings]

    def _lines(self, groups: list[Group]) -> list[str]:
        known, unknown = [group for group in groups if group.guess], [group for group in groups if not group.guess]
        for group in unknown[:_MOST_UNKNOWN]:
            names = some_of([file.name for file in group.files], 3)
            self.warnings.append(f"Cannot tell how to read {names}. {group.found}")
        if not known:
            start = [*block({"tokenizer": self._tokenizer}, ""), "sources:", *self._entry(unknown[0])]
            advice = f"Nothing was written. Start {self._recipe} like this:"
            if function := unknown[0].function:
                start += ["", f"And {TRANSFORM_FILE}, beside it, like this:", "", *function]
            raise DataError("\n".join([*self.warnings, advice, "", *start]))

        lines = [*comment(HEAD), "version: 1", *self._tried_tokenizer(known)]
        sources = [group for group in known if group.options["kind"] in SOURCE_MODELS]
        evals = [group for group in known if group not in sources]
        if sources or unknown:
            lines += ["", "sources:", *(line for group in sources for line in self._entry(group))]
        for group in unknown:
            lines += [*comment(f"Left out. {group.found}", "  "), *(f"  # {line[2:]}" for line in self._entry(group))]
        if function := next((group.function for group in unknown if group.function), []):
            lines += [f"  # Start {TRANSFORM_FILE} like this:", *(f"  #   {line}" for line in function)]
        if evals:
            lines += ["", "evals:", *(line for group in evals for line in self._entry(group))]
        if sources:
            options = {self._names[group]: group.options for group in sources}
            lines += ["", "mixtures:", *mixture_lines(options, [self._names[group] for group in evals])]
        return lines

    def _entry(self, group: Group) -> list[str]:
        keys = {"kind": group.options["kind"], **self._file_keys[group], **group.options}
        remarks = [*_remarks(group, group.guess), *group.guess.hints] if group.guess else []
        return entry(self._names[group], keys, remarks)

    def _tried_tokenizer(self, groups: list[Group]) -> list[str]:
        """Its lines of the recipe, once the groups have been tried with it."""
        lines = block({"tokenizer": self._tokenizer}, "")
        try:
            trial = Trial(self._loadable)
            if lack := trial.lack_for(groups):
                lines = self._with_chatml(lack, trial.use_chatml())
            for group in groups:
                self.warnings += [f"{self._names[group]}: {warning}" for warning in trial.adjust(group)]
                if group.guess and group.options["kind"] == "pretokenized" and (start := trial.decoded_start(group)):
                    group.guess.notes.append(
                        f"By {self._tokenizer}, the ids start {quote(start)}. If that is nonsense, they were made by "
                        "another tokenizer, which the recipe must name."
                    )
        except RecipeError as error:
            self.warnings.append(f"The recipe does not build yet. {error}")
        return lines

    def _with_chatml(self, lack: str, added: list[str]) -> list[str]:
        self.files[self._recipe.with_name(CHATML.name)] = CHATML.read_bytes()
        why = f"{self._tokenizer} {lack}, so the recipe uses {CHATML.name}. Run the model with the same template."
        if added:
            why += " The added tokens need rows in the model's embeddings."
        self.warnings.append(why)
        keys = {"name": self._tokenizer, "chat_template": CHATML.name, **({"add_tokens": added} if added else {})}
        return [*comment(why), "tokenizer:", *block(keys, "  ")]


def _remarks(group: Group, guess: Guess) -> list[str]:
    """What was decided, and what was left out. They are printed, and stay in the recipe as comments."""
    remarks = list(guess.notes)
    if guess.unused:
        remarks.append(f"Fields that are not used: {some_of([listed([name]) for name in guess.unused], _MOST_FIELDS)}.")
    if not group.is_whole:
        count = counted(sum(sample.records_read for sample in group.samples), "record")
        remarks.append(f"Only {count} were read. Later ones may have other fields.")
    return remarks
