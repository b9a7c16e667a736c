# A pretok recipe. `pretok build` builds it, and `pretok ui` shows it in Dagster.
# Relative paths start at this file's folder. Any path may be an fsspec URL, such as s3://bucket/folder.
version: 1
name: starter
store: store # for a store outside this folder, choose a `name` of your own
tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct

# With `pretok ui` running, these rebuild what has changed:
# schedule: "0 3 * * *"
# watch: true

sources:
  notes: {kind: pile, files: data/notes}
  pairs: {kind: prompt_completion, files: data/pairs.jsonl, prompt: instruction, completion: output}
  chats: {kind: chat, files: data/chats.jsonl}
  preferences: {kind: preference, files: data/preferences.jsonl}
  replay: {kind: pretokenized, files: data/replay.parquet, tokenized_with: HuggingFaceTB/SmolLM2-135M-Instruct}

evals:
  puzzles: {kind: humaneval, files: data/puzzles.jsonl, sequence_len: 128}

mixtures:
  sft:
    sources: [pairs, chats, replay]
    sequence_len: 256
    dedup: exact
    decontaminate: [puzzles]
    exports: [hf]
  dpo:
    sources: [preferences]
    sequence_len: 256
  pretrain:
    sources: {"notes:Nature": 0.6, "notes:Code": 0.4}
    sequence_len: 64
    layout: concat
    exports: [megatron]
