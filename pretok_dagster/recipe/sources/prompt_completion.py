"""The keys of `kind: prompt_completion`, and of evals."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    model_validator,
)

from pretok_dagster.recipe.fields import InvalidKey, Length, Text
from pretok_dagster.recipe.key_marks import NO_KEY, OF_TOKENS
from pretok_dagster.recipe.sources.base import BoolOrAuto, Capped, LengthFiltered, Source, TrainingSource, WithEnds


class Pairs(WithEnds, Source):
    """A prompt and a completion, encoded apart."""

    kind_module: ClassVar[str] = "prompt_completion"

    prompt: Text = "prompt"
    """The field that holds the prompt."""
    completion: Text = "completion"
    """The field that holds the completion."""
    prompt_template: Text | None = None
    """A Jinja template in place of `prompt`. Its last newline is kept."""
    completion_template: Text | None = None
    """A Jinja template in place of `completion`."""
    train_on: Literal["completion", "all"] = "completion"
    """Which tokens are trained: the `completion` and its EOS, or `all`."""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        self._refuse_both("prompt", "prompt_template")
        self._refuse_both("completion", "completion_template")
        return self


class PairSource(Pairs, Capped, LengthFiltered, TrainingSource):
    """Instruction pairs: BOS, prompt, completion, EOS."""

    kind: Literal["prompt_completion"]
    """`prompt_completion`."""


class Eval(Pairs):
    """Prompts and solutions, one row each, in file order."""

    default_split: ClassVar[str] = "test"
    is_eval: ClassVar[bool] = True

    kind: Literal["prompt_completion", "humaneval"]
    """`prompt_completion`, or its preset `humaneval`."""
    sequence_len: Annotated[Length, NO_KEY]
    """Each row is cut or right-padded to this many tokens."""
    tokenizer: Annotated[Text | None, NO_KEY] = None
    """One of the names under `tokenizers`."""
    bos: Annotated[BoolOrAuto, OF_TOKENS] = False
    """Whether a row starts with BOS: `true`, `false` or `auto`."""
    eos: Annotated[bool, OF_TOKENS] = False
    """Whether a solution ends with EOS."""

    @model_validator(mode="after")
    def _check_eval(self) -> Self:
        if self.files and len(self.files) > 1:
            raise InvalidKey("an eval has one split; make an eval of each", "files")
        return self
