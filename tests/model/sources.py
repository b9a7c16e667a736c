"""What a source means: the documents that its files give, as the manual describes them.

Nothing here comes from the product. The ids are those of `transformers`.
"""

import json
import re
import runpy
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature

UNTRAINED = -100
SPLITS = ("train", "validation")
PROMPTED = ("preference", "feedback", "prompt")
REPLY_COLUMNS = ("chosen_ids", "rejected_ids", "completion_ids")


@dataclass(frozen=True, eq=False)
class Record:
    """A record after its transform. `raw` is what the file has, and `fields` what the transform made of it."""

    source: str
    kind: str
    split: str
    file: str
    line: int
    raw: dict
    fields: dict
    is_piece: bool
    """Whether a transform made several records of `raw`."""
    content: str
    """Equal for exact copies."""
    side: str
    """Equal for records that a hold-out never parts."""
    frame: str
    """The system prompt, which makes no two records alike."""
    prompt: str
    replies: tuple

    @property
    def spoken_replies(self):
        """Without the further keys of their turns."""
        return [re.sub(r" call\(\d\)$", "", reply) for reply in self.replies]

    @cached_property
    def words(self):
        return words_of(" ".join([self.prompt, *self.replies]))

    @cached_property
    def reply_words(self):
        return words_of(" ".join(self.replies))

    def __repr__(self):
        return f"{self.source} {self.file}:{self.line}"


@dataclass(frozen=True, eq=False)
class Document:
    record: Record
    columns: dict = field(repr=False)
    is_splittable: bool = field(default=False, repr=False)
    """Whether it may go on in the next row, as plain text does."""
    uncut_columns: dict = field(default=None, repr=False)
    sibling: int = 0
    """Which of its record's documents it is."""

    @property
    def uncut(self):
        return replace(self, columns=self.uncut_columns)

    @property
    def tokens(self):
        return len(ids_in(self.columns))

    @property
    def trained_tokens(self):
        replies = sum(len(self.columns.get(name, ())) for name in REPLY_COLUMNS)
        return replies + sum(label != UNTRAINED for label in self.columns.get("labels", ()))


@dataclass
class Source:
    read: int = 0
    extra_pieces: int = 0
    records: list = field(default_factory=list)
    documents: list = field(default_factory=list)
    dropped_records: list = field(default_factory=list)
    dropped_documents: list = field(default_factory=list)
    """Both have the file, the line and the reason of each."""


def ids_in(columns):
    return [id_ for name, ids in columns.items() if name.endswith("_ids") for id_ in ids]


def words_of(text):
    return tuple(re.findall(r"[a-z0-9]+", text.lower()))


def read_files(folder, files):
    """Each record with its split, file and line."""
    for split, place in (files if isinstance(files, dict) else {"train": files}).items():
        for path in sorted((folder / place).iterdir()):
            for line, text in enumerate(path.read_text().splitlines(), 1):
                yield split, f"{place}/{path.name}", line, json.loads(text)


def function_named(folder, reference):
    file, name = reference.split(":")
    return runpy.run_path(folder / file)[name]


def read_source(folder, name, options, tokenizer, blocklist):
    source, seen = Source(), Counter()
    functions = [function_named(folder, one) for one in options.get("transform", [])]
    for split, file, line, raw in read_files(folder, options["files"]):
        source.read += 1
        seen[split] += 1
        is_taken = seen[split] <= options.get("take", seen[split])
        pieces = transform(raw, functions, options.get("transform_args", {})) if is_taken else ["take"]
        pieces = ["blocked"] if is_taken and blocklist.blocks(raw, options) else pieces
        source.extra_pieces += len(pieces) - 1
        is_split = sum(isinstance(piece, dict) for piece in pieces) > 1
        for piece in pieces:
            if isinstance(reason := piece, dict):
                parsed = parse(piece, options, tokenizer)
                record = Record(name, options["kind"], split, file, line, raw, piece, is_split, *parsed)
                reason = "blocked" if blocklist.blocks(piece, options) else filter_reason(record, options)
            if reason:
                source.dropped_records.append((file, line, reason))
            else:
                source.records.append(record)
    for document in [one for record in source.records for one in documents_of(record, options, tokenizer)]:
        if isinstance(outcome := cut(document, options.get("max_document_tokens", 10**9)), str):
            source.dropped_documents.append((document.record.file, document.record.line, outcome))
        else:
            source.documents.append(outcome)
    return source


def transform(record, functions, arguments):
    """The record's pieces, with the reason in place of each one that a function dropped."""
    if not functions:
        return [record]
    function, *later = functions
    wanted = {name: value for name, value in arguments.items() if name in signature(function).parameters}
    try:
        result = function(dict(record), **wanted)
    except Exception as error:
        if type(error).__name__ != "Drop":
            raise
        return [error.args[0]]
    if not result:
        return ["transform"]
    pieces = result if isinstance(result, list) else [result]
    return [outcome for piece in pieces for outcome in transform(piece, later, arguments)]


def meets(value, condition):
    if isinstance(condition, list):
        return value in condition
    tests = {
        "min": lambda least: value >= least,
        "max": lambda most: value <= most,
        "matches": lambda pattern: re.search(pattern, value),
        "not": lambda other: not meets(value, other),
    }
    return all(tests[name](bound) for name, bound in condition.items())


def characters_in(record):
    return len("".join([record.frame, record.prompt, *record.spoken_replies]))


def filter_reason(record, options):
    characters = characters_in(record)
    if not all(meets(record.fields[name], condition) for name, condition in options.get("where", {}).items()):
        return "where"
    if not characters:
        return "empty"
    if characters < options.get("min_chars", 0):
        return "min_chars"
    return "max_chars" if characters > options.get("max_chars", characters) else None


def turns_of(fields, options):
    """A chat's turns, or those of a prompt under `as_chat`."""
    turns = [{"role": "system", "content": fields["system"]}] if fields.get("system") else []
    if "messages" in fields:
        return turns + fields["messages"]
    turns.append({"role": "user", "content": fields["prompt"]})
    if options["kind"] == "chat":
        turns.append({"role": "assistant", "content": fields["completion"]})
    return turns


def replies_of(fields, kind):
    """The replies of a preference pair, of feedback or of a prompt, by their column."""
    names = {"preference": ["chosen", "rejected"], "feedback": ["completion"], "prompt": []}[kind]
    return {f"{name}_ids": fields[name] for name in names}


def unpadded(fields):
    """The ids and labels of a token row."""
    ids = fields["input_ids"]
    masked = [id_ if on else UNTRAINED for id_, on in zip(ids, fields.get("completion_mask", ids), strict=True)]
    labels = fields.get("labels", masked if "completion_mask" in fields else ids)
    real = [at for at, on in enumerate(fields.get("attention_mask", [1] * len(ids))) if on]
    return [ids[at] for at in real], [labels[at] for at in real]


def parse(fields, options, tokenizer):
    """A record's content, side, frame, prompt and replies."""
    kind, frame = options["kind"], fields.get("system", "")
    if kind == "text":
        prompt, replies = "", [fields["text"]]
        content = side = replies
    elif kind == "pretokenized":
        content = side, labels = unpadded(fields)
        cutoff = labels.count(UNTRAINED)
        prompt, *replies = (tokenizer.decode(ids, skip_special_tokens=True) for ids in (side[:cutoff], side[cutoff:]))
    elif kind == "prompt_completion":
        prompt, replies = fields["prompt"], [fields["completion"]]
        content = side = [prompt, replies]
    elif kind == "chat":
        content = turns_of(fields, options)
        side = [turn["content"] for turn in content]
        spoken = [turn for turn in content if turn["role"] != "system"]
        prompt, *replies = [turn["content"] + turn.get("function_calls", "") for turn in spoken]
    else:
        prompt, replies = fields["prompt"], list(replies_of(fields, kind).values())
        side = [frame, prompt]
        for_reward = [fields[name] for name in options.get("keep_fields", [])] if kind == "prompt" else []
        content = [side, replies, fields.get("label"), for_reward]
    return json.dumps([kind, content], sort_keys=True), json.dumps([kind, side]), frame, prompt, tuple(replies)


def encode(text, tokenizer):
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]


def render(turns, tokenizer, add_generation_prompt=False):
    return tokenizer.apply_chat_template(turns, add_generation_prompt=add_generation_prompt, return_dict=False)


def start_and_end(options, tokenizer):
    has_bos = options.get("bos", tokenizer("")["input_ids"] == [tokenizer.bos_token_id])
    return [tokenizer.bos_token_id] * has_bos, [tokenizer.eos_token_id] * options.get("eos", True)


def chat_columns(turns, trained_turns, tokenizer):
    """A reply is what the template prints for its turn, after the generation prompt."""
    ids = render(turns, tokenizer)
    labels = [UNTRAINED] * len(ids)
    for at in trained_turns:
        start, end = len(render(turns[:at], tokenizer, True)), len(render(turns[: at + 1], tokenizer))
        labels[start:end] = ids[start:end]
    return {"input_ids": ids, "labels": labels}


def encode_record(record, options, tokenizer):
    """The columns of each of a record's documents."""
    bos, eos = start_and_end(options, tokenizer)
    train_on = options.get("train_on")
    if record.kind == "pretokenized":
        return [dict(zip(("input_ids", "labels"), unpadded(record.fields), strict=True))]
    if record.kind in ("text", "prompt_completion"):
        prompt, reply = bos + encode(record.prompt, tokenizer), encode(record.replies[0], tokenizer) + eos
        is_all_trained = record.kind == "text" or train_on == "all"
        labels = prompt if is_all_trained else [UNTRAINED] * len(prompt)
        return [{"input_ids": prompt + reply, "labels": labels + reply}]
    turns = turns_of(record.fields, options)
    if record.kind == "chat":
        replies = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
        if train_on == "all":
            return [dict.fromkeys(("input_ids", "labels"), render(turns, tokenizer))]
        if train_on == "each":
            return [chat_columns(turns[: at + 1], [at], tokenizer) for at in replies]
        return [chat_columns(turns, replies[-1:] if train_on == "last" else replies, tokenizer)]
    is_chat = options.get("as_chat")
    prompt = render(turns, tokenizer, True) if is_chat else bos + encode(record.prompt, tokenizer)
    columns = {"prompt_ids": prompt}
    for name, text in replies_of(record.fields, record.kind).items():
        whole = [*turns, {"role": "assistant", "content": text}]
        columns[name] = render(whole, tokenizer)[len(prompt) :] if is_chat else encode(text, tokenizer) + eos
    return [{**columns, "label": record.fields["label"]} if record.kind == "feedback" else columns]


def cut(document, limit):
    """The document within `limit` tokens, or the reason why nothing of use is left of it."""
    columns = document.columns
    if "prompt_ids" in columns:
        room = limit - len(columns["prompt_ids"])
        if room < (0 if document.record.kind == "prompt" else 1):
            return "overlong"
        columns = {name: ids[:room] if name in REPLY_COLUMNS else ids for name, ids in columns.items()}
        if "chosen_ids" in columns and columns["chosen_ids"] == columns["rejected_ids"]:
            return "equal_sides"
        return replace(document, columns=columns)
    shorter = replace(document, columns={name: values[:limit] for name, values in columns.items()})
    return shorter if shorter.trained_tokens else "overlong"


def documents_of(record, options, tokenizer):
    is_labelled = "labels" in record.fields or "completion_mask" in record.fields
    is_splittable = record.kind == "text" or (record.kind == "pretokenized" and not is_labelled)
    made = encode_record(record, options, tokenizer)
    return [Document(record, columns, is_splittable, columns, at) for at, columns in enumerate(made)]


def eval_items(folder, options):
    """The prompt and the solution of each item."""
    return [(item["prompt"], item["completion"]) for *_, item in read_files(folder, options["files"])]


def eval_rows(folder, options, tokenizer):
    size = options["sequence_len"]
    for question, solution in eval_items(folder, options):
        shown = options.get("prompt_template", "{{ prompt }}").replace("{{ prompt }}", question)
        prompt, reply = encode(shown, tokenizer), encode(solution, tokenizer)
        length = len(prompt + reply)
        yield {
            "input_ids": (prompt + reply + [tokenizer.eos_token_id] * size)[:size],
            "attention_mask": ([1] * length + [0] * size)[:size],
            "labels": ([UNTRAINED] * len(prompt) + reply + [UNTRAINED] * size)[:size],
            "prefix_cutoff": min(len(prompt), size),
            "truncated": length > size,
        }
