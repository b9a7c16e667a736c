"""What people use today, each as its manual suggests. Runs in the peers' venv: `peers.py PEER TOKENIZER OUT FILE…`."""

import io
import json
import os
import sys
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def datatrove(tokenizer, out, files):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    (listed := out / "files.txt").write_text("".join(f"{file.name}\n" for file in files))
    pipeline = [
        JsonlReader(str(files[0].parent), paths_file=str(listed)),
        DocumentTokenizer(str(out / "tokens"), tokenizer, eos_token="<|endoftext|>", shuffle_documents=False),
    ]
    LocalPipelineExecutor(pipeline, tasks=len(files), workers=CORES, logging_dir=str(out / "logs")).run()


def datatrove_signatures(_tokenizer, out, files):
    """The first of the four stages of its MinHash, with its defaults."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import MinhashDedupSignature
    from datatrove.pipeline.readers import JsonlReader

    (listed := out / "files.txt").write_text("".join(f"{file.name}\n" for file in files))
    pipeline = [
        JsonlReader(str(files[0].parent), paths_file=str(listed)),
        MinhashDedupSignature(str(out / "signatures")),
    ]
    LocalPipelineExecutor(pipeline, tasks=len(files), workers=CORES, logging_dir=str(out / "logs")).run()


def datatrove_verdicts(_tokenizer, out, files):
    """Each document through each of Gopher's, C4's and FineWeb's rules, which is what pretok's attributes give."""
    from datatrove_rules import judge_each

    _filter([judge_each], out, files)


def datatrove_filters(_tokenizer, out, files):
    """In one pipeline, so a filter sees only what the earlier ones have kept."""
    from datatrove_rules import RULES

    _filter([rule for rules in RULES.values() for rule in rules], out, files)


def _filter(steps, out, files):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader

    pipeline = [JsonlReader(str(files[0].parent)), *steps]
    LocalPipelineExecutor(pipeline, tasks=len(files), workers=CORES, logging_dir=str(out / "logs")).run()


def datasets_map(tokenizer, out, files):
    import datasets
    import zstandard
    from transformers import AutoTokenizer

    # `load_dataset("json")` fails on lines of over 1 MB.
    def records(files):
        for file in files:
            with zstandard.open(file, "rb") as stream:
                yield from ({"text": json.loads(line)["text"]} for line in io.BufferedReader(stream))

    def encode(batch):
        return {"input_ids": [[*ids, loaded.eos_token_id] for ids in loaded(batch["text"])["input_ids"]]}

    loaded = AutoTokenizer.from_pretrained(tokenizer)
    texts = datasets.Dataset.from_generator(records, gen_kwargs={"files": files}, cache_dir=str(out), num_proc=CORES)
    texts.map(encode, batched=True, num_proc=CORES, remove_columns="text", cache_file_name=str(out / "ids.arrow"))


def datasets_chats(tokenizer, out, files):
    """The ids alone: a stock template gives this peer no masks."""
    import datasets
    from transformers import AutoTokenizer

    def encode(batch):
        return {"input_ids": loaded.apply_chat_template(batch["messages"], return_dict=True)["input_ids"]}

    loaded = AutoTokenizer.from_pretrained(tokenizer)
    chats = datasets.Dataset.from_json([str(file) for file in files], cache_dir=str(out))
    chats.map(encode, batched=True, num_proc=CORES, remove_columns="messages", cache_file_name=str(out / "ids.arrow"))


def trl_pairs(tokenizer, out, files):
    """What `DPOTrainer` does to a dataset before its first step. The seconds that it writes leave out its imports."""
    import datasets
    from transformers import AutoTokenizer
    from trl import DPOConfig, DPOTrainer

    started = time.perf_counter()
    trainer = object.__new__(DPOTrainer)  # The preparation needs no model.
    trainer._tokenizer = loaded = AutoTokenizer.from_pretrained(tokenizer)
    settings = DPOConfig(str(out), use_cpu=True, bf16=False, max_length=2048, dataset_num_proc=CORES)
    pairs = datasets.Dataset.from_json([str(file) for file in files], cache_dir=str(out))
    prepared = trainer._prepare_dataset(pairs, loaded, settings, "train")
    (out / "seconds.txt").write_text(str(time.perf_counter() - started))
    prepared.select_columns(["prompt_ids", "chosen_ids", "rejected_ids"]).to_parquet(out / "ids.parquet")


def gigatoken(tokenizer, out, files):
    """Keeps every token in memory and stores none."""
    import awkward
    import gigatoken

    documents = gigatoken.Tokenizer(tokenizer).encode_files(gigatoken.JsonlFileSource(files))
    (out / "tokens.txt").write_text(str(awkward.sum(awkward.num(documents)) + len(documents)))
    return documents


def gigatoken_ids(tokenizer, out, files):
    """Not timed: the same, and its ids in the plain script's files, with GPT-2's EOS."""
    import numpy as np

    lengths = []
    with (out / "all.uint16").open("wb") as tokens:
        for document in gigatoken(tokenizer, out, files):
            tokens.write(np.append(document.to_numpy(), 50256).astype(np.uint16))
            lengths.append(len(document) + 1)
    np.cumsum(lengths).tofile(out / "all.index")


if __name__ == "__main__":
    peer, tokenizer, out, *files = sys.argv[1:]
    globals()[peer](tokenizer, Path(out), [Path(file) for file in files])
