"""The files of a drawn project: its records, its code and its chat template.

Every source takes its records from one stock of topics, which plants copies within and across kinds.
"""

import json
from random import Random

from tests.model.sources import UNTRAINED
from tests.project import EOS

SCORING = """\
import json
import zlib
from pathlib import Path


def judge(records, salt):
    with open(Path(__file__).parent / "calls.log", "a") as log:
        print(len(records), file=log)
    return [zlib.crc32(json.dumps([salt, 1, record], sort_keys=True).encode()) / 2**32 * 100 for record in records]
"""
TRANSFORMS = """\
import os
from pathlib import Path

from pretok_dagster import Drop


def edit(record, field):
    return {**record, field: record[field] + " edited1"}


def drop(record):
    if record["score"] == 1:
        raise Drop("low")
    return None if record["score"] == 9 else record


def split(record, field):
    words = record[field].split()
    halves = [words[: len(words) // 2], words[len(words) // 2 :]] if len(words) > 30 else [words]
    return [{**record, field: " ".join(half)} for half in halves]


def by_file(record):
    return None if str(record["score"]) in (Path(__file__).parent / "blocked.txt").read_text() else record


def by_variable(record):
    return None if str(record["score"]) in os.environ["BLOCKED_SCORES"] else record
"""
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}{{ m.function_calls | default('') }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant:{% endif %}"
)


class Writer:
    """Makes up records. Two topics have no five words in common, and a near copy differs in case or by one word."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.frame = self.words(90)
        self.quiz = [{"prompt": self.words(count), "completion": self.words(2)} for count in (10, 15)]
        self.topics, self.count = [], 0

    def words(self, count):
        return " ".join("".join(self.random.choices("bcdfghklnprstvwz", k=3)) for _ in range(count))

    def topic(self):
        """A prompt and two replies: new, or a copy, a near copy or another answer of an earlier one."""
        random = self.random
        topic = {"prompt": self.words(6) + "?\n", "reply": self.words(random.choice([2, 6, 44, 44, 50]))}
        topic |= {
            "worse": self.words(3),
            "score": random.randrange(10),
            "lang": random.choice(["en", "en", "en", "de"]),
        }
        if random.random() < 0.15:
            topic["reply"] = random.choice(["good", "bad"])
        if self.topics and random.random() < 0.45:
            old = random.choice(self.topics)
            replies = [old["reply"], old["reply"], old["reply"].upper(), topic["reply"]]
            if len(old["reply"].split()) > 40:
                replies += [old["reply"] + " too"] * 2
            return {**old, "reply": random.choice(replies)}
        if random.random() < 0.12:
            question = random.choice(self.quiz)["prompt"].split()
            topic["reply"] += " " + " ".join(question[random.choice([0, 0, 2, 3]) :]).title()
        self.topics.append(topic)
        return topic

    def record(self, shape):
        topic, kind, random = self.topic(), shape["kind"], self.random
        prompt, reply = (self.frame + "\n") * (shape["frame"] == "instruction") + topic["prompt"], topic["reply"]
        if kind == "text":
            fields = {"text": prompt + reply if random.random() > 0.03 else ""}
        elif kind == "pretokenized":
            fields = self.token_row(prompt, reply, shape["mask"])
        elif kind == "chat" and shape["has_turns"]:
            fields = {"messages": self.turns(prompt, reply, topic["worse"])}
        elif kind == "preference":
            fields = {
                "prompt": prompt,
                "chosen": reply,
                "rejected": topic["worse"] if random.random() > 0.03 else reply,
            }
        elif kind == "prompt":
            fields = {"prompt": prompt, "repo": random.choice(["one", "two"])}
        else:
            fields = {"prompt": prompt, "completion": reply}
        if kind == "feedback":
            fields["label"] = random.random() < 0.7
        if shape["frame"] == "system":
            fields["system"] = self.frame
        self.count += 1
        own = {"id": f"r{self.count}", "shelf": "xy"[self.count % 2], "number": random.random() * 100}
        return {**fields, "score": topic["score"], "lang": topic["lang"], "page": f"p{self.count}"} | (
            own if shape["has_subsets"] else {}
        )

    def turns(self, prompt, reply, worse):
        texts = [prompt, reply, "Sure?\n", worse][: 4 if worse < "k" else 2]
        turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        if self.random.random() < 0.3:
            turns[-1]["function_calls"] = f" call({self.random.randrange(2)})"
        return turns

    def token_row(self, prompt, reply, mask):
        ids, padding = [*(prompt + reply).encode(), EOS], self.random.choice([0, 1, 5])
        trained = [int(at >= len(prompt)) for at in range(len(ids))]
        labels = [id_ if on else UNTRAINED for id_, on in zip(ids, trained, strict=True)]
        row = {"input_ids": (ids, EOS), "attention_mask": ([1] * len(ids), 0)}
        row |= {"labels": {"labels": (labels, UNTRAINED)}, "mask": {"completion_mask": (trained, 0)}, None: {}}[mask]
        is_left = self.random.random() < 0.3
        return {name: [pad] * padding + row if is_left else row + [pad] * padding for name, (row, pad) in row.items()}

    def records(self, shape, count):
        return [self.record(shape) for _ in range(count)]

    def blocklist(self):
        """A phrase, and some pages, whose copies are on other pages."""
        phrase = " ".join(self.random.choice(self.topics)["prompt"].split()[1:4]).upper()
        pages = self.random.sample(range(1, self.count + 1), self.count // 8)
        return json.dumps([{"text": phrase}, *({"field": "page", "equals": f"p{page}"} for page in pages)])

    def scores(self):
        """A side file, which lacks some records."""
        rows = [{"id": f"r{number}", "value": self.random.random() * 100} for number in range(120)]
        return self.random.sample(rows, 110)
