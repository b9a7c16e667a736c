import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import DataError, PretokError, RecipeError
from pretok_dagster.tokenizing.kinds.text import Infiller
from tests.inspecting.helpers import command, damage, verdicts
from tests.project import BOS, EOS, START, TINY, Project, rows_of, save_byte_tokenizer
from tests.tokenizing.helpers import use_sentencepiece_toy, verified

MARKERS = {"prefix": "<PRE>", "suffix": "<SUF>", "middle": "<MID>"}
PRE, SUF, MID = 260, 261, 262
TEXTS = [f"def f{number}(x):\n    return x + {number}  # é\n" * (1 + number % 5) for number in range(60)]


def use_fim(project, texts, name="code", options=None, **fim):
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": list(MARKERS.values())}
    project.source(name, texts, fim={"rate": 1, **MARKERS, **fim}, **(options or {}))


def documents(project, sources=("code",), **options):
    return [row["input_ids"] for row in project.mix(list(sources), shuffle=False, **options)]


def joined(ids, order="psm", markers=(PRE, SUF, MID)):
    """An example's ids in the order of its text. It must have each marker once, in its place, and end in EOS."""
    assert [id_ for id_ in ids if id_ in markers] == list(markers)
    pre, suf, mid = map(ids.index, markers)
    assert pre == 0 and (order == "psm" or suf == 1)
    return ids[1:suf] + ids[mid + 1 : -1] + ids[suf + 1 : mid]


@settings(max_examples=8)
@given(
    texts=st.lists(
        st.lists(st.text(min_size=1) | st.sampled_from([*MARKERS.values(), "\n", "x</s>x"]), min_size=1).map("".join),
        min_size=1,
        max_size=12,
    ),
    order=st.sampled_from(["psm", "spm"]),
    span=st.none() | st.integers(9, 40),
    seed=st.integers(0, 9),
)
def test_the_examples_of_a_text_join_up_to_it(tmp_path_factory, texts, order, span, seed):
    project = Project(tmp_path_factory.mktemp("fim"))
    save_byte_tokenizer(project.folder / "bytes", adds_bos=True)
    numbered = [{"text": text, "n": n} for n, text in enumerate(texts)]
    use_fim(project, numbered, options={"keep_fields": "n"}, order=order, span=span, seed=seed)
    again = [""] * len(texts)
    for row in project.mix(["code"], shuffle=False, columns=["input_ids", "labels", "n"]):
        ids = row["input_ids"]
        assert (ids[0], ids[-1], row["labels"]) == (BOS, EOS, ids)
        assert len(ids) <= (span or len(ids))
        # Each part decodes alone, so no cut fell inside a character.
        parts = "".join(chr(id_) if id_ < 256 else "\u0100" for id_ in ids).split("\u0100")
        assert all(part.encode("latin-1").decode() or not part for part in parts)
        again[int(row["n"])] += bytes(joined(ids[1:], order)).decode()
    assert again == texts


def test_content_and_seed_decide_and_the_other_texts_stay_as_they_are(project):
    texts = [f"text number {number}" for number in range(400)]
    use_fim(project, texts, rate=0.25)
    first = documents(project)
    chosen = [ids for ids in first if PRE in ids]
    assert 70 <= len(chosen) <= 130  # 3.5 standard deviations
    assert [bytes(joined(ids) if PRE in ids else ids[:-1]).decode() for ids in first] == texts
    assert len({(ids.index(SUF), ids.index(MID)) for ids in chosen}) > 50
    ledger = project.build()["code"].ledger
    assert (ledger.notes["fim_examples"], ledger.tokens.added["fim_markers"]) == (len(chosen), 3 * len(chosen))

    use_fim(project, texts[:99:-1], rate=0.25)
    assert documents(project) == first[:99:-1]
    use_fim(project, texts, rate=0.25, seed=1)
    assert [PRE in ids for ids in documents(project)] != [PRE in ids for ids in first]


def test_no_source_forges_a_marker_while_fim_is_in_the_recipe(project):
    use_fim(project, ["a<MID>b<|start|>c"], options={"special_token_text": "parse"})
    project.source("web", ["<MID>"])
    example, page = documents(project, ["code", "web"])
    assert joined(example) == [*b"a<MID>b", START, *b"c"]
    assert page == [*b"<MID>", EOS]
    del project.recipe["sources"]["code"]
    assert documents(project, ["web"]) == [[MID, EOS]]


def test_no_cut_falls_inside_a_parsed_token_and_a_spelled_end_is_the_end(project):
    texts = [f"{number}{'<|start|>' * 9}</s>" for number in range(10)]
    use_fim(project, texts, options={"special_token_text": "parse"}, span=9)
    examples = documents(project)
    assert [id_ for ids in examples for id_ in joined(ids)] == [id_ for n in b"0123456789" for id_ in [n, *[START] * 9]]
    assert (verdict := verdicts(project)["code"]).documents == 10 and not verdict.damage


@pytest.mark.parametrize("style", ["mistral", "llama 2"])
def test_no_part_gains_a_leading_space(project, style):
    backend = use_sentencepiece_toy(project, style)
    use_fim(project, [f"A word or {number}" for number in range(20)], span=12)
    project.recipe["tokenizer"]["name"] = "toy"
    markers = [backend.get_vocab_size() + at for at in range(3)]
    words = [backend.id_to_token(id_) for ids in documents(project) for id_ in joined(ids, markers=markers)]
    assert "".join(words) == "".join(f"A▁word▁or▁{number}" for number in range(20))
    assert (verdict := verdicts(project)["code"]).documents == 20 and not verdict.damage


@pytest.mark.slow
def test_packed_rows_hold_whole_examples_and_one_that_is_too_long_is_not_split(project):
    use_fim(project, TEXTS, span=48)
    examples = documents(project)
    assert sum(map(len, examples)) / len(examples) > 36
    packed = []
    for row in project.mix(["code"], layout="packed", sequence_len=48):
        ids = iter(row["input_ids"])
        packed += [[next(ids) for _ in range(length)] for length in row["seq_lengths"]]
    assert sorted(packed) == sorted(examples)

    use_fim(project, TEXTS)
    with pytest.raises(PretokError, match=r"(?s)48 of 60 documents.*With `span: 48`"):
        project.mix(["code"], layout="packed", sequence_len=48)


def test_the_examples_of_a_text_are_held_out_and_deduplicated_together(project):
    texts = [letter * 100 for letter in "abcdefghijklmnop"]
    project.source("web", texts[:2])
    use_fim(project, texts + texts[2:4], span=24)
    train = documents(project, ["web", "code"], dedup="exact", validation=0.4)
    held = [row["input_ids"] for row in rows_of(project.manifest, "validation")]
    letters = [bytes(id_ for ids in side for id_ in ids if id_ < 256).decode() for side in (train, held)]
    assert all(letters) and not set(letters[0]) & set(letters[1])
    assert sorted("".join(letters)) == list("".join(texts))


@pytest.mark.parametrize("order", ["psm", "spm"])
def test_show_trace_and_verify_know_the_examples(project, order, monkeypatch):
    use_fim(project, ["a" * 30, *TEXTS[:7]], order=order, span=24)
    project.mixture("mix", ["code"], shuffle=False)
    project.build(sizes=TINY)
    for name in ("code", "mix"):
        assert command(project, "trace", name, "code/0.jsonl:1") == [
            f"code/0.jsonl:1  code  row {row} of train (document {row + 1} of 2, whole)" for row in (0, 1)
        ]
    shown = "\n".join(command(project, "show", "code", 1))
    assert re.search("⟦<PRE>⟧a*⟦<SUF>⟧a*⟦<MID>⟧a*⟦</s>⟧", shown) and "prefix_cutoff" not in shown
    found = verdicts(project)
    assert (found["code"].documents, found["code"].damage, found["mix"].damage) == (8, [], [])

    encode = Infiller.encode
    monkeypatch.setattr(Infiller, "encode", lambda *given: [*(made := encode(*given))[:-1], made[-1][::-1]])
    project.recipe["sources"]["code"]["fim"]["seed"] = 1
    project.build(sizes=TINY)
    assert re.match(r"code/0.jsonl, line \d+: token 0 is", damage(project)[0].message)


@pytest.mark.parametrize(
    ("fim", "options", "message"),
    [
        ({"middle": "<MIDDLE>"}, {}, "'<MIDDLE>', which is no special or added token"),
        ({"middle": "</s>"}, {}, "starts or ends a document"),
        ({"middle": "<PRE>"}, {}, "different tokens"),
        ({}, {"max_document_tokens": 99}, "a `span` of at most 99"),
        ({}, {"special_token_text": ["<MID>"]}, "no text may forge"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(project, fim, options, message):
    use_fim(project, ["a"], options=options, **fim)
    with pytest.raises(RecipeError, match=message):
        project.build()


def test_a_character_that_fits_no_span_is_a_bad_row(project):
    save_byte_tokenizer(project.folder / "bytes", adds_bos=True)
    use_fim(project, ["fine", "a🙂"], span=8)
    with pytest.raises(DataError, match="line 2: '🙂' alone has more tokens"):
        project.build()


def test_with_no_middle_marker_the_suffix_comes_first(project):
    use_fim(project, TEXTS[:8], middle=None, order="spm", span=200)
    assert verified(project, "code") == 8
    for ids, text in zip(documents(project), TEXTS[:8], strict=True):
        assert [id_ for id_ in ids if id_ > 255] == [SUF, PRE, EOS] and ids[0] == SUF
        assert bytes(ids[ids.index(PRE) + 1 : -1] + ids[1 : ids.index(PRE)]).decode() == text
    use_fim(project, TEXTS, middle=None)
    with pytest.raises(RecipeError, match=r"`middle` is missing; .* set `order: spm`"):
        project.save()


@pytest.mark.parametrize("span", [None, 65])
def test_truncation_may_not_cut_a_middle_off(project, span):
    use_fim(project, TEXTS, span=span)
    project.mixture("mix", ["code"], sequence_len=64, overlong="truncate")
    with pytest.raises(RecipeError, match=r"mix.overlong: it would cut the middle off .* `span` of at most 64"):
        project.save()
    use_fim(project, TEXTS, span=64)
    assert all(ids[-1] == EOS for ids in documents(project, sequence_len=64, overlong="truncate"))
