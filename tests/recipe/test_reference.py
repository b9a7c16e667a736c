"""The JSON Schema and docs/reference.md say what the models do."""

import json
import runpy
from typing import Literal, get_args, get_origin

import pytest
import yaml
from jsonschema import Draft202012Validator

from pretok_dagster.recipe.json_schema import recipe_schema
from tests.project import pretok
from tests.recipe.typed import FULL, SPELLINGS, entry, mixture, source, top
from tests.support import ROOT

VALIDATOR = Draft202012Validator(recipe_schema())
SCRIPT = runpy.run_path(str(ROOT / "docs" / "update_recipe_tables.py"))


class _AsAnEditor(yaml.SafeLoader):
    """YAML 1.2 has no dates, and takes `no` for text."""


_AsAnEditor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_AsAnEditor.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


def seen_by_an_editor(text):
    return yaml.load(text.replace("\t", " "), _AsAnEditor)


def test_the_command_prints_a_schema_that_takes_the_starter_and_a_full_recipe():
    schema = json.loads(pretok("schema").stdout)
    Draft202012Validator.check_schema(schema)
    for text in ((ROOT / "pretok_dagster" / "starter" / "pretok.yaml").read_text(), FULL):
        Draft202012Validator(schema).validate(seen_by_an_editor(text))


@pytest.mark.parametrize("text", [text for text, _, _ in SPELLINGS], ids=lambda _: "")
def test_the_schema_takes_every_spelling_that_the_loader_takes(text):
    VALIDATOR.validate(seen_by_an_editor(text))


@pytest.mark.parametrize(
    "text",
    [
        top("stor: x"),
        top("watch: maybe"),
        top("name:"),
        entry("{files: x}"),
        entry("{kind: txt, files: x}"),
        source("bos: true", "chat"),
        source("max_dropped: 5"),
        mixture("layout: pack"),
        mixture("sequence_len: long"),
        mixture("exports: [nemo]"),
    ],
)
def test_the_schema_refuses_what_is_wrong(text):
    assert not VALIDATOR.is_valid(seen_by_an_editor(text))


def test_the_page_is_up_to_date():
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert all(f"<!-- generated: {name} -->" in page for name in SCRIPT["TABLES"])
    assert page == SCRIPT["updated"](page), "run `python docs/update_recipe_tables.py`"


def test_every_section_has_a_table():
    shown = {owner.__name__ for section, _ in SCRIPT["TABLES"].values() for owner in section.__mro__}
    assert set(recipe_schema()["$defs"]) <= shown


def choices(annotation):
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


@pytest.mark.parametrize("section", [section for section, _ in SCRIPT["TABLES"].values()])
def test_every_key_has_a_description_that_names_its_choices(section):
    for key, field in section.model_fields.items():
        assert field.description, key
        assert all(f"`{choice}`" in field.description for choice in choices(field.annotation)), key
