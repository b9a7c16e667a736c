"""Inputs of other shapes, cut from the corpus's own text."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa


def pieces(corpus: list[Path], characters: int) -> Iterator[str]:
    """Without end: a small corpus comes round again, cut at other places."""
    for shift in itertools.count():
        for file in corpus:
            for line in pa.input_stream(file).read().splitlines():
                text = json.loads(line)["text"]
                yield from (text[at : at + characters] for at in range(shift, len(text) - characters, characters))


def write_files(folder: Path, records: Iterable[object], files: int, each: int) -> list[Path]:
    folder.mkdir(parents=True)
    paths, records = [folder / f"{number:05}.jsonl" for number in range(files)], iter(records)
    for path in paths:
        with path.open("w") as lines:
            lines.writelines(json.dumps(record) + "\n" for record in itertools.islice(records, each))
    return paths


def texts(corpus: list[Path], characters: int) -> Iterator[object]:
    return ({"text": text} for text in pieces(corpus, characters))


def source_tree(folder: Path, texts: Iterable[str]) -> list[Path]:
    """A file for each text, 25 to a folder, in the order in which they are listed."""
    paths = []
    for number, text in enumerate(texts):
        paths.append(path := folder / f"package{number // 1000:03}/module{number // 25:05}/file{number:06}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return paths


def short_files(folder: Path, corpus: list[Path], count: int, each: int) -> list[Path]:
    """Texts of 60 characters. Each file has the same ones behind its own number, but for one in a hundred: a copy."""
    folder.mkdir(parents=True)
    texts = itertools.islice(pieces(corpus, 50), each)
    lines = "".join(
        json.dumps({"text": f"\0 {at} {text}" if at % 100 else text}) + "\n" for at, text in enumerate(texts)
    )
    paths = [folder / f"{number:05}.jsonl.zst" for number in range(count)]
    for number, path in enumerate(paths):
        with pa.output_stream(path) as file:
            file.write(lines.replace('{"text": "\\u0000', f'{{"text": "{number}').encode())
    return paths


def alike(corpus: list[Path]) -> Iterator[object]:
    """One text of 60 words, with another number at its end each time."""
    words = " ".join(next(pieces(corpus, 2000)).split()[:60])
    return ({"text": f"{words} {number}"} for number in itertools.count())


def chats(corpus: list[Path]) -> Iterator[object]:
    """Of one to three exchanges, each a question of 150 characters and a reply of 450."""
    # The peer would take a `<filename>` in the text for the special token.
    text = (piece.replace("<", "(") for piece in pieces(corpus, 600))
    for exchanges in itertools.cycle((1, 2, 3)):
        turns = []
        for piece in itertools.islice(text, exchanges):
            turns += [{"role": "user", "content": piece[:150]}, {"role": "assistant", "content": piece[150:]}]
        yield {"messages": turns}


def pairs(corpus: list[Path]) -> Iterator[object]:
    """A question of 300 characters, and two replies of 600."""
    for piece in pieces(corpus, 1500):
        text = piece.replace("<", "(")
        yield {
            "prompt": [{"role": "user", "content": text[:300]}],
            "chosen": [{"role": "assistant", "content": f"Yes. {text[305:900]}"}],
            "rejected": [{"role": "assistant", "content": f"No. {text[904:]}"}],
        }


def eval_items(count: int) -> Iterator[object]:
    """Of about the size of a maths benchmark's, with words that differ from item to item."""
    for number in range(count):
        words = [f"w{(number * 7919 + place * 104729) % 50021}" for place in range(100)]
        yield {"prompt": " ".join(words[:45]), "completion": " ".join(words[45:])}
