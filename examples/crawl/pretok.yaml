tokenizer: openai-community/gpt2

sources:
  web:
    kind: text
    files: crawl/*.warc.gz
    on_bad_row: skip
    transform: [c4_lines, mask_pii]
    attributes: {lang: language, gopher: gopher, c4: c4, fineweb: fineweb}

subsets:
  clean:
    source: web
    where: {lang: en, gopher: ok, c4: ok, fineweb: ok}

mixtures:
  pretrain:
    sources: [clean]
    dedup: near
    exports: [megatron]
