"""Small projects, and edits of them, for hypothesis to draw.

A project is plain data: its `recipe`, its `files` and its `variables`. hypothesis draws the recipe, and a seed for the
records. Every source takes its records from one stock of topics, which plants copies within and across kinds.
"""

from copy import deepcopy
from random import Random

from hypothesis import assume
from hypothesis import strategies as st

from tests.model.exports import WITHOUT_MASK
from tests.model.sources import PROMPTED, UNTRAINED
from tests.project import EOS

KINDS = ("text", "text", "text", "prompt_completion", "chat", "chat", "pretokenized", *PROMPTED, "preference")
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
        self.topics = []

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
        return {**fields, "score": topic["score"], "lang": topic["lang"]}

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


class Drawing:
    """One project while it is drawn. A new key of the recipe is a line in `source` or `mixture`."""

    def __init__(self, draw, seed):
        self.draw, self.writer, self.shapes = draw, Writer(seed), {}
        self.recipe = {"tokenizer": {"name": "bytes", "chat_template": "chat.jinja"}}
        self.recipe |= {"sources": {}, "evals": {}, "mixtures": {}}
        self.files = {"chat.jinja": TEMPLATE, "clean.py": TRANSFORMS, "blocked.txt": "3"}
        self.variables = {"BLOCKED_SCORES": "4"}

    def one_of(self, *choices):
        return self.draw(st.sampled_from(choices))

    def chance(self, percent):
        return self.one_of(*range(20)) >= 20 - percent // 5

    def sometimes(self, percent, **choices):
        """Each key that many times in a hundred, with one of its values."""
        return {key: self.one_of(*values) for key, values in choices.items() if self.chance(percent)}

    def project(self):
        return deepcopy({"recipe": self.recipe, "files": self.files, "variables": self.variables})

    def source(self, name):
        sources = self.recipe["sources"]
        kind = self.one_of(*KINDS, *[one["kind"] for one in sources.values()] * 5)
        options = {"kind": kind, "files": f"{name}/train", "max_dropped": 1}
        shape = self.shapes[name] = {"kind": kind, "has_turns": False, "frame": None, "mask": None}
        if kind in ("text", "prompt_completion"):
            options |= self.sometimes(15, bos=[True, False], eos=[False])
        if kind == "prompt_completion":
            options |= self.sometimes(40, train_on=["all"])
        if kind == "chat":
            shape["has_turns"] = self.chance(60)
            options |= {} if shape["has_turns"] else {"prompt": "prompt", "completion": "completion"}
            options |= self.sometimes(60, train_on=["each", "last", "all"])
        if kind == "pretokenized":
            shape["mask"] = self.one_of(None, "labels", "mask")
            options["tokenized_with"] = "bytes"
        if kind in PROMPTED:
            options |= self.sometimes(50, as_chat=[True])
        if kind == "prompt":
            options |= self.sometimes(70, keep_fields=[["repo"]])
        if kind != "text" and (kind != "pretokenized" or shape["mask"]) and self.chance(35):
            shape["frame"] = self.one_of("instruction", *["system"] * 2 * (kind == "chat" or "as_chat" in options))

        options |= self.sometimes(15, where=[{"lang": ["en"]}, {"score": {"min": 2}}, {"score": {"not": [0, 5]}}])
        options |= self.sometimes(10, take=[9])
        if kind not in ("pretokenized", "prompt") and not shape["frame"]:
            options |= self.sometimes(10, min_chars=[45], max_chars=[215])
        if kind != "prompt":
            options |= self.sometimes(25, max_document_tokens=[470] if shape["frame"] else [48, 64, 150])
        if self.chance(45):
            options |= self.transform(shape)

        for number, count in enumerate(self.one_of([12], [8, 6], [7, 1, 6])):
            self.files[f"{name}/train/{number}.jsonl"] = self.writer.records(shape, count)
        if self.chance(20):
            options["files"] = {"train": f"{name}/train", "validation": f"{name}/validation"}
            self.files[f"{name}/validation/0.jsonl"] = self.writer.records(shape, 4)
        sources[name] = options

    def transform(self, shape):
        field = {"text": "text", "preference": "chosen", "prompt": "prompt"}.get(shape["kind"], "completion")
        has_text = shape["kind"] != "pretokenized" and not shape["has_turns"]
        names = ["drop", "by_file", "by_variable", *(["edit", *["split"] * 3] if has_text else [])]
        chosen = list(dict.fromkeys(self.one_of(*names) for _ in range(self.one_of(1, 2))))
        options = {"transform": [f"clean.py:{name}" for name in chosen]}
        if {"edit", "split"} & set(chosen):
            options["transform_args"] = {"field": field}
        if "by_file" in chosen and self.chance(15):
            options["transform_files"] = ["blocked.txt"]
        return options

    def mixture(self, name, follows):
        sources, mixtures = self.recipe["sources"], self.recipe["mixtures"]
        family = {one: sources[one]["kind"] if sources[one]["kind"] in PROMPTED else "tokens" for one in sources}
        unused = [one for one in sources if not any(one in other["sources"] for other in mixtures.values())]
        first = self.one_of(*unused * 3, *sources)
        names = [first, *(one for one in sources if one != first and family[one] == family[first] and self.chance(80))]
        options = {"sources": names, "max_dropped": 1}
        if mixtures and self.chance(85):
            after = [list(mixtures)[-1]] if self.chance(70) else list(mixtures)
            options["after"] = [one + follows for one in after]
            if any(isinstance(link, dict) for one in mixtures.values() for link in one.get("after", [])):
                options["after"] = options["after"][-1:]
            elif after == ["main"] and not {"token_budget", "until"} & mixtures["main"].keys() and self.chance(30):
                options["after"] = [{"mixture": "main" + follows, "rows": 2}]
        # Phases that differ in these keys leave a later one nothing to inherit.
        percent = {0: 70, 1: 30, 2: 100}[len(options.get("after", []))]
        options |= self.sometimes(percent, dedup=["exact", "near", "near"])
        options |= self.sometimes(percent if self.recipe["evals"] else 0, decontaminate=[["quiz"]])
        if any(isinstance(sources[one]["files"], str) for one in names):
            options |= self.sometimes(60, validation=[0.2, 0.35])
        options |= self.selection(names, family[first], "after" in options)
        mixtures[name] = options | self.rows(names, family[first])

    def selection(self, names, family, is_later):
        options = self.sometimes(20, shuffle=[False], seed=[1, 2])
        others = self.recipe["mixtures"].values()
        is_used_up = is_later and not all("token_budget" in one for one in others)
        ways = ["list", "list", "weights", "weights", "temperature", "list" if is_used_up else "until"]
        how = self.one_of(*ways) if names[1:] else "list"
        if how in ("weights", "until"):
            options["sources"] = {name: self.one_of(1, 2, 3) for name in names}
        if how == "temperature":
            options["temperature"] = self.one_of(2, 5)
        if how != "list":
            options |= self.sometimes(35, weight_by=["documents", "trained_tokens"][: 1 if family == "prompt" else 2])
        if how == "until":
            return options | {"until": "all_exhausted"}
        has_frame = any(self.shapes[name]["frame"] for name in names)
        scale = 3 if has_frame else 0.25 if family == "prompt" else 1
        options |= self.sometimes(50, token_budget=[int(tokens * scale * len(names)) for tokens in (260, 400)])
        if "token_budget" in options or (is_later and any("until" in one for one in others)):
            options |= self.sometimes(95, max_repeats=[20, 20, 4, dict.fromkeys(names, 20)])
        elif is_later:
            options |= self.sometimes(100 if is_used_up else 50, max_repeats=[2, 3, dict.fromkeys(names, 4)])
        return options

    def rows(self, names, family):
        sources = [self.recipe["sources"][name] for name in names]
        has_frame = any(self.shapes[name]["frame"] for name in names)
        options = self.sometimes(75 if family == "tokens" else 0, layout=["padded", "packed", "packed", "concat"])
        sizes = [32, 100] if options.get("layout") == "concat" else [500, 640] if has_frame else [100, 240, 280]
        options |= self.sometimes(100 if options else 50, sequence_len=sizes)
        if "sequence_len" in options and family != "prompt" and options.get("layout") != "concat":
            options |= self.sometimes(60, overlong=["truncate"])
        formats = ["hf"] if family == "prompt" else ["hf", "llamafactory"]
        if family == "tokens":
            formats += ["olmo", "olmo", *["megatron_bridge"] * 2 * (options.get("layout") == "packed")]
            if all(one["kind"] == "text" or one.get("train_on") == "all" for one in sources):
                formats += WITHOUT_MASK * 2
        elif len({one.get("as_chat") for one in sources}) == 1:
            formats += ["trl"] * 3
        return options | self.sometimes(45, exports=[[name] for name in formats])

    def edit(self):
        """Changes one thing, and returns what it was."""
        name = self.one_of(*self.recipe["sources"])
        own = [path for path in self.files if path.startswith(f"{name}/train/")]
        functions = {one for source in self.recipe["sources"].values() for one in source.get("transform", [])}
        weighted = [one["sources"] for one in self.recipe["mixtures"].values() if isinstance(one["sources"], dict)]
        edits = ["a file comes", "a file changes", *["a file goes"] * (len(own) > 1), *["a weight"] * 2 * any(weighted)]
        edits += ["a function"] * 2 * bool(functions & {"clean.py:edit", "clean.py:drop", "clean.py:split"})
        edits += ["a side file"] * 5 * ("clean.py:by_file" in functions)
        edits += ["a variable"] * 5 * ("clean.py:by_variable" in functions)
        match edit := self.one_of(*edits):
            case "a file comes":
                self.files[f"{name}/train/{self.one_of('00', '9')}.jsonl"] = self.writer.records(self.shapes[name], 5)
            case "a file changes":
                self.files[own[0]][1:3] = self.writer.records(self.shapes[name], 3)
            case "a file goes":
                del self.files[own[1]]
            case "a weight":
                weighted[0][next(iter(weighted[0]))] += 2
            case "a function":
                changed = TRANSFORMS.replace("edited1", "edited2").replace("== 9", "== 8").replace("> 30", "> 46")
                self.files["clean.py"] = changed
            case "a side file":
                self.files["blocked.txt"] = "67"
            case "a variable":
                self.variables["BLOCKED_SCORES"] = "27"
        return edit


@st.composite
def cases(draw):
    """A project, and what each of its edits makes of it."""
    seed = draw(st.sampled_from(range(2**32)))
    drawing = Drawing(draw, seed)
    edit_count = drawing.one_of(0, 0, 0, 1, 1, 2)
    is_pinned = drawing.chance(35)
    for name in "abc"[: drawing.one_of(1, 2, 2, 2, 3)]:
        drawing.source(name)
    if drawing.chance(35):
        drawing.files["quiz/0.jsonl"] = drawing.writer.quiz
        drawing.recipe["evals"]["quiz"] = {"kind": "prompt_completion", "files": "quiz", "sequence_len": 64}
        drawing.recipe["evals"]["quiz"] |= drawing.sometimes(40, prompt_template=["Question: {{ prompt }}\nSay:"])
    for name in ("main", "anneal", "last")[: drawing.one_of(1, 2, 2, 2, 3)]:
        drawing.mixture(name, "" if is_pinned or not edit_count else "@latest")
    case = {"seed": seed, "adds_bos": drawing.chance(30), "projects": [drawing.project()], "edits": []}
    case["is_pinned"] = is_pinned
    if edit_count:
        case["edits"] = [drawing.edit() for _ in range(edit_count)]
        case["projects"].append(drawing.project())
    # hypothesis begins with cases that take the first of nearly every choice, and a build costs too much for those.
    assume(drawing.one_of(*range(20)))
    return case
