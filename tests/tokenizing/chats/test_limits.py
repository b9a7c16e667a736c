"""A template that never ends, or makes far more text than it is given."""

import pytest

from pretok_dagster import DataError, RecipeError
from pretok_dagster.tokenizing.chats.rendering import Renderer
from tests.support import SMOL
from tests.tokenizing.chats.chat_support import CHATML, Built, chat, resolved, source

FOREVER = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
ON_DEMAND = "{% if messages[0].content == 'loop' %}" + FOREVER + "{% endif %}" + CHATML


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("pretok_dagster.records.limits.MAX_SECONDS", 0.05)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (FOREVER, "does not end"),
        (FOREVER.replace("range(99999)", "'x' * 99999"), "does not end"),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(50) }}", "does not end"),
        ("{{ 'x' * 10000000000 }}", "characters"),
        ("{{ ['x' * 99999] * 99999 }}", "characters"),
        ("{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}", "characters"),
        ("{% set s %}{% for a in range(99999) %}" + "x" * 9999 + "{% endfor %}{% endset %}", "characters"),
        ("{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s + n.s %}{% endfor %}", "characters"),
        ("{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('x') }}", "characters"),
        ("{% for m in messages %}{{ 'x' * 3000000 }}{% endfor %}", "characters"),
        ("{{ 'x' | center(10000000000) }}", "characters"),
        ("{{ 'x'.zfill(10000000000) }}", "characters"),
        ("{{ messages | tojson(indent=10000000000) }}", "characters"),
        ("{{ 9 ** (9 ** 9) }}", "a number"),
        ("{% set n = namespace(i=3) %}{% for a in range(60) %}{% set n.i = n.i * n.i %}{% endfor %}", "a number"),
    ],
    ids=range(15),
)
def test_a_runaway_is_stopped(template, reason):
    fault = Built([chat("a", "b")], template + CHATML).bad[1]
    assert "`chat_template`" in fault and reason in fault


@pytest.mark.parametrize("on_bad_row", ["fail", "skip"])
def test_a_slow_template_stops_the_build_at_its_record_however_many_follow(project, on_bad_row):
    (project.folder / "t.jinja").write_text(ON_DEMAND.replace("<|im_", "<|"))
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "t.jinja"}
    project.source("chats", [chat("a", "b"), *[chat("loop", "b")] * 5000], "chat", on_bad_row=on_bad_row)
    with pytest.raises(DataError, match=r"chats/0\.jsonl, line 2: `chat_template` does not end"):
        project.build()


def test_skipping_excuses_a_rare_runaway_but_not_many():
    template = ON_DEMAND.replace(FOREVER, "{{ 'x' * 10000000000 }}")
    built = Built([chat("loop", "b"), chat("a", "b")], template, on_bad_row="skip")
    assert list(built.bad) == [1] and built.trained() == ["b<|im_end|>"]
    with pytest.raises(RecipeError, match="On several records, `chat_template` makes more"):
        Built([chat("loop", "b")] * 5000, template, on_bad_row="skip")


def test_a_long_record_may_give_a_long_render():

    text = "word " * 2**20
    assert text in Renderer(source(), resolved(SMOL)[0]).render(chat("a", text)["messages"], None, {})


@pytest.mark.parametrize(
    "template", [FOREVER, "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"], ids=["loop", "macro"]
)
def test_a_prompt_template_has_the_same_limits(template):
    assert "without end" in Built([{"a": "b"}], prompt_template=template, completion="a").bad[1]
