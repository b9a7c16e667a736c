"""Build pairs, feedback and prompts the way a worker does, and read their parts."""

import json
from dataclasses import replace

import numpy as np

from pretok_dagster.core.preference import part_lengths
from pretok_dagster.reading.records import Record
from pretok_dagster.recipe.sources.registry import SOURCE_MODELS
from pretok_dagster.records.items import ItemReader
from pretok_dagster.tokenizing.block import BlockTokenizer
from pretok_dagster.tokenizing.encoder import Encoder
from pretok_dagster.tokenizing.kinds.item_encoder import encoder_for
from tests.support import SMOL
from tests.tokenizing.chats.chat_support import resolved

PLAIN = (
    "{% if tools %}{{ tools | tojson }}<|im_end|>{% endif %}"
    "{% for m in messages %}{{ m.role }}\n{{ '(' + m.reasoning_content + ')' if m.reasoning_content }}{{ m.content }}"
    "{% for c in m.tool_calls %}[{{ c.function.name }} {{ c.function.arguments | tojson }}]{% endfor %}<|im_end|>\n"
    "{% endfor %}{{ 'assistant\n' if add_generation_prompt }}"
)


class Parted:
    """`ids` and `texts` have, by line, the prompt and each reply. In `texts`, `$` stands for `<|im_end|>`."""

    def __init__(self, kind, records, template=PLAIN, name=SMOL, add_tokens=(), **options):
        tokenizer, engines = resolved(name, add_tokens)
        tokenizer = replace(tokenizer, chat_templates={"default": template} if template else {})
        reader = ItemReader(SOURCE_MODELS[kind](kind=kind, files="data.jsonl", **options))
        encoder = Encoder(tokenizer, engines, "fast")
        parsed = reader.parse([Record(line, 1, fields) for line, fields in enumerate(records, 1)])
        block = BlockTokenizer(reader, encoder_for(reader.parser, tokenizer), encoder).tokenize(parsed)
        assert not block.ledger.imbalances
        self.notes = block.ledger.to_json()["notes"]
        self.dropped = {drop["line"]: f"{drop['reason']}: {drop['detail']}" for drop in block.drops.to_pylist()}

        documents, count = block.documents, {"preference": 3, "feedback": 2, "prompt": 1}[kind]
        lines = block.index["line"].to_pylist()
        pieces = iter(np.split(documents.ids, part_lengths(documents)[:, :count].cumsum()))
        self.ids = {line: [next(pieces).tolist() for _ in range(count)] for line in lines}
        self.texts = {
            line: tuple(engines.reference.decode(ids, False).replace("<|im_end|>", "$") for ids in parts)
            for line, parts in self.ids.items()
        }
        self.records = [json.loads(record) for record in documents.details["record"].to_pylist()] if lines else []


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def pair(prompt, chosen, rejected, **fields):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected, **fields}
