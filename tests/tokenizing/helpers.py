"""Small tokenizers in the styles of real ones, and `verify` as a function."""

import string

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.verifying.retokenizing import load_stored
from pretok_dagster.verifying.samples import DocumentSample
from tests.support import write_jsonl

LETTERS = ["▁", *string.ascii_letters, *string.digits, *string.punctuation, "\n"]
MERGES = [("▁", "P"), ("▁", "A"), ("i", "s")]
SPECIAL = ["<unk>", "<s>", "</s>", "<|end|>"]
TEMPLATE = "<s>{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}"


def _metaspace(scheme, split=False):
    return pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)


STYLES = {
    "mistral": (None, _metaspace("first")),
    "always": (None, _metaspace("always")),
    "llama 2": (normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None),
    "stripping": (normalizers.Strip(), _metaspace("first")),
    "digits apart": (None, pre_tokenizers.Sequence([pre_tokenizers.Digits(), _metaspace("first")])),
    "split at spaces": (None, pre_tokenizers.Sequence([pre_tokenizers.Split(" ", "removed"), _metaspace("always")])),
    "t5": (None, pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), _metaspace("always", True)])),
}
"""The normalizer and the pre-tokenizer of each way in which a SentencePiece vocabulary gets its leading space."""


def use_sentencepiece_toy(project, style="mistral", unigram=False):
    """Its words are single ASCII characters, `▁P`, `▁A` and `is`. All else is `<unk>`."""
    words = [*SPECIAL, *LETTERS, *map("".join, MERGES)]
    if unigram:
        model = models.Unigram([(word, -1.0) for word in words], unk_id=0)
    else:
        model = models.BPE({word: id_ for id_, word in enumerate(words)}, MERGES, unk_token="<unk>", fuse_unk=True)
    backend = tokenizers.Tokenizer(model)
    backend.normalizer, backend.pre_tokenizer = STYLES[style]
    backend.decoder = decoders.Metaspace()
    backend.add_special_tokens(SPECIAL)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    write_jsonl(project.folder / "toy/tokenizer_config.json", [{**config, "chat_template": TEMPLATE}])
    backend.save(str(project.folder / "toy/tokenizer.json"))
    project.recipe["tokenizer"] = "toy"
    return backend


def edit_tokenizer(project, change, name="bytes"):
    path = str(project.folder / name / "tokenizer.json")
    backend = tokenizers.Tokenizer.from_file(path)
    change(backend)
    backend.save(path)
    return backend


def verified(project, name):
    """How many of a source's documents `verify` compared. It must find no damage."""
    built, workspace = project.build(), Workspace(project.save())
    sample = DocumentSample(workspace, built[name], 64)
    assert list(sample.damage(load_stored(workspace.store, built["tokenizer"]))) == []
    return sample.compared
