tokenizer:
  name: openai-community/gpt2
  add_tokens: ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]

sources:
  code:
    kind: text
    files: repo
    format: text
    exclude: [vendor]
    transform: clean.py:code
    transform_args: {longest_line: 200}
    where: {path: {matches: '\.py$'}}
    fim: {rate: 0.5, prefix: "<|fim_prefix|>", suffix: "<|fim_suffix|>", middle: "<|fim_middle|>"}

mixtures:
  pretrain:
    sources: [code]
    dedup: near
    exports: [megatron]
