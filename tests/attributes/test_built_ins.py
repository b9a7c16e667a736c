"""The built-in attributes in a recipe."""

import shutil
import sys

import fasttext
import pytest

from pretok_dagster import RecipeError, build
from pretok_dagster.attributes import classifier
from pretok_dagster.attributes.language import languages_of
from pretok_dagster.attributes.rules import pages
from tests.attributes.test_rules import lines, prose
from tests.attributes.test_subsets import subset, taken
from tests.project import rows_of

ENGLISH = "The library opens at nine in the morning, and it stays open until the last reader has gone home."
GERMAN = "Die Bibliothek öffnet um neun Uhr morgens und bleibt geöffnet, bis der letzte Leser gegangen ist."


def numbered(project, texts, **attributes):
    project.source("web", [f"p{at:03} {text}" for at, text in enumerate(texts)], attributes=attributes)


def chosen(project, **where):
    subset(project, "some", where=where)
    return taken(project, ["some"])


def test_rules_and_language_choose_records(project):
    texts = [f"{prose()}.\n{lines(5)}", f"{prose(40)}.", ENGLISH, GERMAN, "今天天气很好，我们一起去公园散步吧。"]
    short = {"function": "gopher", "args": {"min_words": 30}}
    numbered(project, texts, lang="language", gopher="gopher", c4="c4", fineweb="fineweb", short=short)
    assert chosen(project, gopher="ok", c4="ok", fineweb="ok") == [0]
    assert chosen(project, gopher="min_words", short="ok") == [1]
    assert chosen(project, lang=["de", "zh"]) == [3, 4]
    assert chosen(project, c4=[None]) == [4]


def test_a_build_splits_the_words_once(project, monkeypatch):
    numbered(project, [f"{prose()}.\n{lines(5)}"], fineweb="fineweb", gopher="gopher", c4="c4")
    splits, words = [], pages.Words
    monkeypatch.setattr(pages, "Words", lambda texts: splits.append(texts) or words(texts))
    subset(project, "clean", where={"gopher": "ok", "c4": "ok", "fineweb": "ok"})
    project.mixture("mix", ["clean"])
    project.save()
    assert (len(rows_of(build(project.path).outputs["mix"])), len(splits)) == (1, 1)


def test_languages_have_iso_codes():
    texts = {
        f"\0{ENGLISH}\x85\U0010ffff": "en",
        "Después de cambiar virtual_alias_domains y virtual_mailbox_domains, hay que reiniciar el servidor.": "es",
        "Необходимые инструменты находятся в пакете lvm2 и его зависимостях. Настройка LVM проходит в три шага.": "ru",
        "הספרייה נפתחת בתשע בבוקר ונשארת פתוחה עד שהקורא האחרון הולך הביתה.": "he",
        "圖書館早上九點開門，一直開到最後一位讀者回家為止。": "zh",
        "12 345 -- 678": None,
        "": None,
    }
    assert languages_of(list(texts)) == list(texts.values())


@pytest.mark.parametrize(
    ("attribute", "key", "said"),
    [
        ({"function": "gopher", "args": {"min_word": 20}}, "min_word", "Did you mean `min_words`"),
        ({"function": "gopher", "args": {"min_words": "many"}}, "min_words", "must be a valid integer"),
        ({"function": "gopher", "args": {"min_words": True}}, "min_words", "not true or false"),
        ({"function": "fineweb", "args": {"max_short_lines": 67}}, "max_short_lines", "less than or equal to 1"),
        ({"function": "language", "args": {"hint": "en"}}, "hint", "takes no `args`"),
        ({"function": "c4", "label": "x"}, "label", "does not go with `function`"),
        ({"fasttext": "s3://models/quality.bin"}, "fasttext", "download the model"),
    ],
)
def test_a_slip_is_refused_with_its_line(project, attribute, key, said):
    numbered(project, ["a"], rule=attribute)
    with pytest.raises(RecipeError, match=said) as refused:
        project.save()
    line = next(at for at, text in enumerate(project.path.read_text().splitlines(), 1) if f" {key}:" in text)
    assert f"pretok.yaml, line {line}:" in str(refused.value)


def test_a_missing_library_gives_the_command(project, monkeypatch):
    numbered(project, [ENGLISH], lang="language")
    monkeypatch.setitem(sys.modules, "pycld2", None)
    with pytest.raises(RecipeError, match=r"needs pycld2.*pip install '\.\[web\]'"):
        chosen(project, lang="en")


def train(path, good, bad):
    path.with_suffix(".txt").write_text(f"__label__hq {good}\n__label__lq {bad}\n" * 50)
    model = fasttext.train_supervised(str(path.with_suffix(".txt")), dim=4, epoch=20, lr=1, thread=1, verbose=0)
    model.save_model(str(path))


@pytest.fixture
def model(project):
    train(path := project.folder / "quality.bin", "theorem proof", "buy cheap")
    hq = {"fasttext": path.name, "label": "__label__hq", "workers": 1}
    numbered(project, ["buy cheap", "\ntheorem\nproof", "cheap\nbuy"], hq=hq, label={"fasttext": path.name})
    return path


def test_a_fasttext_model_scores_until_its_content_changes(project, model, monkeypatch):
    loads, load = [], classifier._load
    monkeypatch.setattr(classifier, "_load", lambda path: loads.append(path) or load(path))
    assert chosen(project, hq={"min": 0.9, "max": 1}) == [1]
    assert (chosen(project, label="__label__lq"), len(loads)) == ([0, 2], 1)

    shutil.copy(model, project.folder / "copy.bin")
    project.recipe["sources"]["web"]["attributes"]["hq"]["fasttext"] = "copy.bin"
    assert (chosen(project, hq={"min": 0.9}), len(loads)) == ([1], 1)

    train(project.folder / "copy.bin", "buy cheap", "theorem proof")
    assert chosen(project, hq={"min": 0.9}) == [0, 2]


def test_a_wrong_label_and_a_damaged_model_are_refused(project, model):
    project.recipe["sources"]["web"]["attributes"]["hq"]["label"] = "hq"
    with pytest.raises(RecipeError, match=r"no label 'hq'.*__label__hq"):
        chosen(project, hq={"min": 0.9})
    whole = model.read_bytes()
    for content, said in ((whole[:-4], "cut short"), (whole[:110], "cut short"), (b"<html>", "not a fastText")):
        model.write_bytes(content)
        with pytest.raises(RecipeError, match=said):
            chosen(project, label="__label__hq")
    model.unlink()
    with pytest.raises(RecipeError, match="is not a file"):
        chosen(project, label="__label__hq")
