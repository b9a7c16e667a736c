import subprocess
import sys

import pytest

from pretok_dagster.core.errors import BadRow, DataError
from pretok_dagster.reading.records import Record
from pretok_dagster.recipe.sources.registry import SOURCE_MODELS
from pretok_dagster.records.items import ItemReader


def reader_of(kind, **options):
    return ItemReader(SOURCE_MODELS[kind](kind=kind, files=".", **options))


def parsed(kind, *records, **options):
    return reader_of(kind, **options).parse(Record(line, 10, fields) for line, fields in enumerate(records, 1))


def test_filters_and_faults_are_counted_without_a_tokenizer():
    records = [{"text": text, "lang": lang} for text, lang in [("good", "en"), ("gut", "de"), ("a", "en"), ("", "en")]]
    block = parsed("text", *records, BadRow("broken."), where={"lang": "en"}, min_chars=2, keep_fields=["id"])
    assert [(one.line, one.item, one.optional) for one in block.accepted] == [(1, "good", {"id": None, "lang": "en"})]
    assert [drop[:2] for drop in block.drops] == [(2, "where"), (3, "min_chars"), (4, "empty"), (5, "bad_row")]
    assert (block.ledger.records.taken_in, block.ledger.records.out, block.ledger.imbalances) == (5, 1, {})
    assert list(block.missing_fields) == ["id"]


def test_no_parser_imports_a_tokenizer():
    modules = ", ".join(f"pretok_dagster.records.kinds.{model.kind_module}" for model in SOURCE_MODELS.values())
    code = f"import sys, pretok_dagster.records.items, {modules}; print([m for m in sys.modules if 'tokenizers' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def turns(**flags):
    exchange = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    return [exchange[0], {**exchange[1], **flags}, *exchange]


@pytest.mark.parametrize(
    ("kind", "copies"),
    [
        ("chat", [{"messages": turns()}, {"messages": turns(weight=0)}]),
        (
            "pretokenized",
            [{"input_ids": [5, 6], **more} for more in ({}, {"labels": [-100, 6]}, {"loss_mask": [1, 0]})],
        ),
    ],
)
def test_copies_that_differ_in_what_is_trained_share_a_side_but_are_no_duplicates(kind, copies):
    hashes = [reader_of(kind).identity(record).hash() for record in parsed(kind, *copies).accepted]
    assert len({one[:8] for one in hashes}) == len(copies)
    assert len({one[8:] for one in hashes}) == 1


FLAT = {"prompt": "prompt", "completion": "completion"}


def test_turns_as_json_text_are_read_as_turns():
    record = {"prompt": ' [{"role": "user", "content": "q"}]', "completion": '{"from": "gpt", "value": "a"}'}
    assert parsed("chat", record, **FLAT).items[0].messages == turns()[:2]


@pytest.mark.parametrize(
    "text",
    [
        "[{'role': 'user', 'content': 'q'}]",
        "[{'content': 'q', 'role': 'user'}\n {'content': 'a', 'role': 'assistant'}]",
        '[{"role": "user", "content": "cut o',
        '[{"role": "customer", "content": "q"}]',
    ],
)
def test_turns_as_text_that_cannot_be_read_are_a_bad_row(text):
    assert [drop.reason for drop in parsed("chat", {"prompt": text, "completion": "a"}, **FLAT).drops] == ["bad_row"]


@pytest.mark.parametrize(
    "text",
    [
        '{"from": "0xabc", "value": 10}',
        '[{"role": "user", "name": "Ann"}]',
        '[{"role": "user", "content": "q"}] Is this valid JSON?',
        "[1, 2]",
    ],
)
def test_other_json_stays_text(text):
    (chat,) = parsed("chat", {"prompt": "q", "completion": text}, **FLAT).items
    assert chat.messages[1] == {"role": "assistant", "content": text}


@pytest.mark.parametrize("key", ["images", "image", "videos", "audios"])
def test_a_chat_with_media_is_a_bad_row_unless_the_field_is_kept(key):
    values = [["a.png"], {"bytes": b"PNG", "path": None}, "a.png", [], None, "", "[]", {"bytes": None, "path": None}]
    records = [{"messages": turns(), key: value} for value in values]
    drops = parsed("chat", *records).drops
    assert [drop.line for drop in drops] == [1, 2, 3]
    assert f"the record has `{key}`" in drops[0].detail
    assert not parsed("chat", *records, keep_fields=[key]).drops
    assert key in reader_of("chat").parser.columns()


@pytest.mark.parametrize(
    ("fields", "is_packed"),
    [
        ({"seq_lengths": [2, 2]}, True),
        ({"seq_lengths": "[3, 1]"}, True),
        ({"position_ids": [0, 1, 0, 1]}, True),
        ({"position_ids": [0, 1, 2, 0]}, True),
        ({"seq_lengths": [4, 0], "position_ids": [2, 3, 4, 5]}, False),
        ({"seq_lengths": 4, "position_ids": None}, False),
        ({"seq_lengths": [2, 2], "position_ids": [0, 1, 0, 0], "attention_mask": [1, 1, 0, 0]}, False),
        ({"position_ids": [1, 1, 0, 1], "attention_mask": [0, 0, 1, 1]}, False),
    ],
)
def test_a_packed_row_is_a_bad_row_unless_allowed(fields, is_packed):
    record = {"input_ids": [5, 6, 7, 8], **fields}
    assert bool(parsed("pretokenized", record).drops) == is_packed
    assert parsed("pretokenized", record, allow_packed=True).items[0].is_packed == is_packed


@pytest.mark.parametrize("kind", ["prompt_completion", "chat"])
def test_alpacas_input_is_not_lost_beside_its_instruction(project, kind):
    record = {"instruction": "Add", "input": "2 and 3", "output": "5"}
    keys = {"prompt": "instruction", "completion": "output"}
    project.source("alpaca", [record | {"input": ""}, record], kind, **keys)
    with pytest.raises(DataError, match=r"line 2.*has `input`, which its prompt would lack"):
        project.build()
    project.source("alpaca", [record], kind, keep_fields=["input"], **keys)
    assert project.build()["alpaca"].rows == 1
