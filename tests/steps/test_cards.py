"""The recipe on a dataset card loads, and says what the project's own said."""

import re
from pathlib import Path

from pretok_dagster.recipe.loading import parse_recipe
from tests.project import save_merging_tokenizer

FIM = {"rate": 1, "prefix": "<P>", "suffix": "<S>", "middle": "<M>"}
CHAT = [{"role": "user", "content": "u"}, {"role": "assistant", "content": "v"}]


def test_the_recipe_of_every_card_loads(project):
    save_merging_tokenizer(project.folder / "merging")
    (project.folder / "clean.py").write_text("def clean(record, **_):\n    return record\n")
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<P>", "<S>", "<M>"]}
    project.recipe["tokenizers"] = {"other": {"name": "merging", "add_tokens": ["<P>", "<S>", "<M>"]}}
    project.source("code", ["x = 1", "y = 2"], fim=FIM)
    pages = [{"text": f"{n} " * 70, "meta": {"pile_set_name": "a"}, "n": n} for n in range(4)]
    where = {"n": {"min": 0, "not": [2]}, "text": {"not": {"matches": "[$${]"}}}
    project.source("web", pages, "pile", where=where, take="90%", transform="clean.py:clean")
    project.recipe["sources"]["web"]["transform_args"] = {"rate": 1e-5, "word": "no", "code": "007"}
    template = "$${price} $$${x} ${{ q }}\n```\n"
    project.source("pairs", [{"q": "a", "completion": "b"}], "prompt_completion", prompt_template=template)
    project.source("chats", [{"messages": CHAT}], "chat", template_args={"day": "2025-01-01"}, date="2024-02-03")
    project.source("ids", [{"input_ids": [1, 2]}], "pretokenized", tokenized_with="bytes", labels=None)
    project.source("choices", [{"prompt": "p", "chosen": "a", "rejected": "b"}], "preference")
    project.eval("quiz", [{"prompt": "p", "completion": "c"}], sequence_len=4, tokenizer="other")
    project.mixture("main", {"code": 1, "web:a": 9}, dedup="exact", decontaminate=["quiz"], max_repeats={"code": 9})
    project.mixture("late", ["pairs", "chats", "ids"], after="main", sequence_len=64, layout="packed", exports="hf")
    project.mixture("plain", ["web"])
    project.recipe["mixtures"]["twin"] = {"same_documents_as": "plain", "tokenizer": "other"}
    project.mixture("dpo", ["choices"])
    recipe = project.save()

    cards = {name: Path(made.path, "README.md") for name, made in project.build().items() if made.splits}
    assert cards.keys() >= {"code", "web", "quiz", "late", "late.hf", "twin", "dpo"}
    for card in cards.values():
        written = re.search(r"## Recipe\n\n(`+)yaml\n(.*?)\n\1\n", card.read_text(), re.DOTALL)[2]
        loaded = parse_recipe(written, project.path)
        for name in [*loaded.sources, *loaded.evals]:
            assert loaded.source(name).settings() == recipe.source(name).settings()
        for name, mixture in loaded.mixtures.items():
            assert mixture.settings("exports") == recipe.mixtures[name].settings("exports")
