"""The rules against datatrove's, and `language` against the translations of a book.

They need `make .venv-peers/.ready`, and Debian's package `debian-handbook`, or its `html` folder in `HANDBOOK`.
"""

import gzip
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from pretok_dagster.attributes.language import languages_of
from pretok_dagster.attributes.rules.annotators import Rules, pages_of
from tests.support import ROOT

pytestmark = pytest.mark.sweep

PEERS = ROOT / ".venv-peers/bin/python"
C4 = ROOT.parent / "shared/data/c4/c4-sample.00000-of-00001.json.gz"
HANDBOOK = Path(os.environ.get("HANDBOOK", "/usr/share/doc/debian-handbook/html"))
LARGER_LANGUAGES = ["ar-MA", "de-DE", "en-US", "es-ES", "fa-IR", "fr-FR", "it-IT", "ja-JP", "pt-BR", "ru-RU", "zh-CN"]


def present(path):
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path


def c4_pages():
    with gzip.open(present(C4)) as lines:
        return [json.loads(line)["text"] for line in lines]


def raw_pages():
    files = sorted(file for file in present(HANDBOOK).glob("*/*.html") if file.parent.name[:2] not in ("ja", "zh"))
    sample = random.Random(0).sample(files, 600)
    return [extract_plain_text(file.read_text("utf-8"), main_content=True) for file in sample]


@pytest.mark.parametrize("pages", [c4_pages, raw_pages])
def test_the_rules_keep_what_datatrove_keeps(pages, tmp_path):
    given, verdicts = tmp_path / "texts.json", tmp_path / "verdicts.json"
    given.write_text(json.dumps(texts := pages()))
    subprocess.run([present(PEERS), ROOT / "benchmarks/datatrove_rules.py", given, verdicts], check=True)
    agreement = {}
    for name, theirs in json.loads(verdicts.read_text()).items():
        ours = Rules(name).judge(pages_of(texts))
        same = sum((one == "ok") == (other == "ok") for one, other in zip(ours, theirs, strict=True))
        agreement[name] = same / len(texts)
    print(agreement)
    assert min(agreement[name] for name in ("gopher", "c4", "fineweb")) >= 0.97


def paragraphs(translation):
    """Those of at least 100 characters. Shorter ones are mostly items of lists, full of commands."""
    pages = (HTMLTree.parse(file.read_text("utf-8")) for file in sorted(present(HANDBOOK / translation).glob("*.html")))
    texts = (" ".join(node.text.split()) for page in pages for node in page.document.query_selector_all("div.para"))
    return [text for text in texts if len(text) >= 100]


def triples(text):
    words = text.lower().split()
    return set(zip(words, words[1:], words[2:], strict=False))


@pytest.fixture(scope="module")
def english():
    return set().union(*map(triples, paragraphs("en-US")))


@pytest.mark.parametrize("translation", LARGER_LANGUAGES)
def test_paragraphs_get_the_language_of_their_translation(translation, english):
    texts = paragraphs(translation)
    if translation != "en-US":
        # A translation keeps some paragraphs in English, perhaps with a translated title in them.
        texts = [text for text in texts if len(triples(text) & english) <= len(triples(text)) / 5]
    right = languages_of(texts).count(translation[:2]) / len(texts)
    print(translation, len(texts), right)
    assert right >= 0.98
