"""What the UI says of each asset before it is built."""

import json
from contextlib import suppress
from typing import Any

import dagster as dg

from pretok_dagster.building.checks import DESCRIPTIONS
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import public_url
from pretok_dagster.orchestration.assets.edges import OUTPUT
from pretok_dagster.orchestration.names import asset_key, identifier, shards_key
from pretok_dagster.steps.attribute import AttributeStep
from pretok_dagster.steps.curated import CuratedStep
from pretok_dagster.steps.export import ExportStep
from pretok_dagster.steps.records import RecordsStep
from pretok_dagster.steps.step import Step
from pretok_dagster.steps.subset import SubsetStep
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import records_name
from pretok_dagster.tokenizing.shielding import map_strings

REFRESHED_TAG = "pretok/refreshed"
"""On every asset but the shards."""
STAGE_TAG = "pretok/stage"
"""On every asset: its step's kind, or `shards`."""
FILES_TOKENIZED = "files_tokenized"

# Descriptions are Markdown, so they hold names only, which have no markup.
_DESCRIPTIONS = {
    "tokenizer": "A tokenizer, as resolved and kept in the store.",
    "raw": "The files of `{subject}`, each with the hash of its content.",
    "records": "The records of `{subject}` as extraction and its `transform` left them, kept so that both run once.",
    "source": "The documents of `{subject}`: one for each record that was kept.",
    "attribute": "A value for each record of `{subject}`, computed once for each file.",
    "subset": "Which records of its source `{subject}` has.",
    "eval": "The eval `{subject}`: one row for each item, in order, cut or padded to one length.",
    "curated": "What `{subject}` must leave out of `train`: held-out documents, duplicates and copies of evals.",
    "mixture": "The mixture `{subject}`: one row is what a trainer gets.",
    "export": "The mixture `{subject}` in a trainer's own format.",
}
_KINDS = {
    "tokenizer": "huggingface",
    "raw": "file",
    "records": "python",
    "source": "arrow",
    "attribute": "python",
    "subset": "arrow",
    "eval": "parquet",
    "curated": "arrow",
    "mixture": "parquet",
}
_PARENT_KINDS = {"mixture": "source", "export": "mixture"}
"""Whose columns a step's own are made from."""
_COLUMNS = {
    "input_ids": "Token ids.",
    "attention_mask": "1 for a token, 0 for padding.",
    "labels": "The ids, unshifted, with -100 where nothing is trained.",
    "position_ids": "Each token's position in its document.",
    "seq_lengths": "The length of each document in the row.",
    "prompt_ids": "The prompt's token ids.",
    "chosen_ids": "The better reply's token ids, without the prompt.",
    "rejected_ids": "The worse reply's token ids, without the prompt.",
    "completion_ids": "The reply's token ids, without the prompt.",
    "prefix_cutoff": "How many tokens the prompt has.",
    "truncated": "Whether the document was cut to `sequence_len`.",
    "source": "The source that the document came from.",
    "document_index": "The document's number in its source and split.",
}


def properties(step: Step, steps: dict[str, Step]) -> dict[str, Any]:
    key = asset_key(step)
    return {
        "key": key,
        "group_name": identifier(step.recipe.name),
        "description": _DESCRIPTIONS[step.kind].format(subject=step.name if step.kind == "source" else step.subject),
        "kinds": {step.format if isinstance(step, ExportStep) else _KINDS[step.kind]},
        "tags": {REFRESHED_TAG: "true", STAGE_TAG: step.kind},
        "metadata": {OUTPUT: step.name, **column_metadata(step, steps)},
        "check_specs": [
            dg.AssetCheckSpec(name, asset=key, description=DESCRIPTIONS[name], blocking=_blocks(step, name))
            for name in step.checks
        ],
    }


def shards_properties(step: Step) -> dict[str, Any]:
    """Dagster refuses "From asset failure" once an asset has one materialized partition, unless a check has failed."""
    key = shards_key(step.recipe, step.subject, step.tokenizer)
    check = "Each file that a run was asked for has its shard."
    return {
        "key": key,
        "group_name": identifier(step.recipe.name),
        "description": f"The documents of `{step.name}`, one partition for each file. Backfill it to tokenize some.",
        "kinds": {"arrow"},
        "tags": {STAGE_TAG: "shards"},
        "check_specs": [dg.AssetCheckSpec(FILES_TOKENIZED, asset=key, description=check, blocking=True)],
    }


def column_metadata(step: Step, steps: dict[str, Step]) -> dict[str, Any]:
    """For a materialization too, which is where the UI looks for lineage."""
    columns = [dg.TableColumn(name, kind, _COLUMNS.get(name, "A kept field.")) for name, kind in step.columns().items()]
    if not columns:
        return {}
    return {"dagster/column_schema": dg.TableSchema(columns), "dagster/column_lineage": _column_lineage(step, steps)}


def code_version(step: Step) -> str:
    """Where `pretok ui` sets no flag: Dagster then marks an asset whose settings or code have changed."""
    code = code_key(step)
    return key_of([settings_key(step), code])[:12] if code else settings_key(step)


def settings_key(step: Step) -> str:
    """Of the step's part of the recipe."""
    recipe = step.recipe
    if step.kind == "tokenizer":
        settings = recipe.tokenizer_named(step.tokenizer).settings()
    elif isinstance(step, RecordsStep):
        settings = step.own_options
    elif isinstance(step, AttributeStep | SubsetStep):
        settings = step.options.settings()
    elif isinstance(step, CuratedStep):
        settings = step.own_settings
    elif step.kind in ("mixture", "export"):
        settings = recipe.mixtures[step.subject].settings("exports")
    else:
        settings = recipe.source(step.subject).settings()
    return key_of(json.dumps(map_strings(settings, public_url)))[:12]


def code_key(step: Step) -> str | None:
    """Of the user's code that it runs, as that is on disk. A fault in it is for its own step to show."""
    with suppress(RecipeError):
        return program.key if (program := step.program(Workspace(step.recipe))) else None
    return None


def _blocks(step: Step, check: str) -> bool:
    return check != "engine_agrees" and (check, step.kind) != ("something_trained", "source")


def _column_lineage(step: Step, steps: dict[str, Step]) -> dg.TableColumnLineage:
    lineage = {column: _origins(step, steps, column) for column in step.columns()}
    return dg.TableColumnLineage({column: origins for column, origins in lineage.items() if origins})


def _origins(step: Step, steps: dict[str, Step], column: str) -> list[dg.TableColumnDep]:
    if step.kind in ("source", "eval"):
        source = step.recipe.source(step.subject)
        fields = [source.keep_fields[column]] if column in source.keep_fields else _fields_read(source.model_dump())
        parent = steps[records_name(step.subject) if step.recipe.has_records(step.subject) else raw_name(step.subject)]
        return [dg.TableColumnDep(asset_key(parent), field) for field in fields]
    parents = [steps[name] for name in step.needs if steps[name].kind == _PARENT_KINDS.get(step.kind)]
    # A column of pretok's own that no source has, such as the mask, follows from the ids.
    return [
        dg.TableColumnDep(asset_key(parent), column if column in parent.columns() else next(iter(parent.columns())))
        for parent in parents
        if column in parent.columns() or column in _COLUMNS
    ]


def _fields_read(options: dict[str, Any]) -> list[str]:
    keys = ("text", "prompt", "completion", "chosen", "rejected", "label", "messages", "input_ids", "labels")
    return list(dict.fromkeys(options[key] for key in keys if isinstance(options.get(key), str)))
