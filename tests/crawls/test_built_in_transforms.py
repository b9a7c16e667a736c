"""`c4_lines` and `mask_pii`."""

from collections import Counter

import pytest

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.records.transforms.built_in.c4_lines import c4_lines
from pretok_dagster.records.transforms.built_in.mask_pii import mask_pii
from pretok_dagster.store.records import changed_by_transform
from tests.project import TINY, texts_of


def test_c4_lines_drops_each_sort_of_line_and_counts_it():
    lines = [
        "Home",
        "  The tide[1] turns[edit] at six  ",
        "",
        "Please enable JavaScript now.",
        "Read our Privacy Policy.",
    ]
    lines += ["A long " + "x" * 1001, "潮は六時に変わる。", "It comes back."]
    changes = Counter()
    assert c4_lines("\n".join(lines), changes) == "The tide turns at six\n潮は六時に変わる。\nIt comes back."
    assert changes == {
        "short lines": 1,
        "citation marks": 2,
        "lines about JavaScript": 1,
        "lines about policies": 1,
        "lines with a long word": 1,
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to ada.l+x@mail.harbour.co.uk.", "Write to email@example.com."),
        ("<o'brien@a.ie>,josé@b.es 'x@c.de'", "<email@example.com>,email@example.com 'email@example.com'"),
        ("请联系ada@a.cn谢谢", "请联系email@example.com谢谢"),
        ("Ask 8.8.8.8. Or http://93.184.216.34:80/", "Ask 192.0.2.1. Or http://192.0.2.1:80/"),
        ("[2606:4700:4700::1111]:53 2a00:1450::8", "[2001:db8::1]:53 2001:db8::1"),
        ("6.2.1.1. Updates\nSee Section 6.2.1.1, or version 4.0.1.2.", None),
        ("8.8.8.8 - - GET\nv1.2.3.4 8.8.4.4", "192.0.2.1 - - GET\nv1.2.3.4 192.0.2.1"),
        ("10.0.0.1 127.0.0.1 192.168.1.1 224.0.0.1 255.255.255.0 ::1 fe80::1 2001:db8::2", None),
        ("v1.2.3.4 1.3.6.1.4.1 999.1.1.1 1.2.3.4567 2024:12:30 react@18.2.0 @ada.dev a@b email@example.com", None),
    ],
)
def test_mask_pii(text, expected):
    changes = Counter()
    assert mask_pii(text, changes) == (expected or text)
    assert changes.total() == sum((expected or "").count(mask) for mask in ("email@", "192.0.2.1", "2001:db8"))


@pytest.mark.slow
def test_they_run_in_order_among_a_users_functions_and_share_the_arguments(project):
    (project.folder / "own.py").write_text(
        "def sign(record, name):\n    return {'page': {'body': record['page']['body'] + ' ' + name}}\n"
    )
    options = {"transform": ["c4_lines", "own.py:sign", "mask_pii"], "text": "page.body"}
    records = [{"page": {"body": "Menu\nHigh tide."}}, {"page": {"body": "Low tide."}}]
    project.source("web", records, **options, transform_args={"name": "ada@a.org", "min_words_per_line": 2})
    web = project.build(sizes=TINY)["web"]
    assert texts_of(project.mix(["web"], shuffle=False)) == [
        "High tide. email@example.com$",
        "Low tide. email@example.com$",
    ]
    assert changed_by_transform(web.ledger) == [
        ("c4_lines", "records", 1),
        ("c4_lines", "short lines", 1),
        ("mask_pii", "records", 2),
        ("mask_pii", "e-mail addresses", 2),
    ]
    project.recipe["sources"]["web"]["transform"] = ["c4_lines", "mask_pii", "own.py:sign"]
    assert texts_of(project.mix(["web"], shuffle=False))[1] == "Low tide. ada@a.org$"


@pytest.mark.slow
def test_mask_pii_reaches_every_turn_of_a_chat(project):
    turns = [{"role": "user", "content": "a@b.org"}, {"role": "assistant", "content": "8.8.8.8"}]
    project.source("chats", [{"messages": turns}], kind="chat", transform="mask_pii")
    (row,) = project.mix(["chats"], shuffle=False)
    assert bytes(id_ for id_ in row["input_ids"] if id_ < 256) == b"user:email@example.comassistant:192.0.2.1"


@pytest.mark.slow
def test_a_record_without_the_text_is_not_passed_on_unmasked(project):
    project.source("web", [{"body": "a@b.org"}], transform="mask_pii")
    with pytest.raises(DataError, match="line 1: mask_pii cannot edit it: there is no field `text`"):
        project.build()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"transform": "mask_pi"}, "expected c4_lines, mask_pii, or a Python file"),
        ({"transform": "c4_lines", "transform_args": {"words": 2}}, "no parameter of c4_lines"),
        ({"transform": "c4_lines", "transform_args": {"max_word_length": "a"}}, "a whole number"),
        ({"transform": "c4_lines", "kind": "chat"}, "needs `kind: text`"),
        ({"transform": "mask_pii", "kind": "pretokenized"}, "holds token ids"),
    ],
)
def test_a_slip_in_the_recipe(project, options, said):
    project.source("web", ["a"], **options)
    with pytest.raises(RecipeError, match=said):
        project.save()
