"""Every fault gives the file, the line and what to do."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster import RecipeError
from pretok_dagster.recipe.loading import parse_recipe
from tests.recipe.typed import FULL, TOP, an_eval, entry, mixture, source, top

NOT_YAML = [
    ("", 1, "the recipe is empty"),
    ("- a\n", 1, "expected keys such as `tokenizer:`"),
    (TOP.replace("  a", "\ta"), 3, "spaces, not tabs"),
    (TOP.replace("  a", "\xa0\xa0a"), 3, "non-breaking space"),
    (top("name:\xa0x\nwatch: true"), 4, "non-breaking"),
    (top("store: “out”"), 4, "curly quotes"),
    (TOP.replace(": t\n", ":t\n"), 1, "space between a key's colon and its value"),
    (top("name:x\nwatch: true"), 4, "space between a key's colon and its value"),
    (entry("{kind:text, files: x}"), 3, "space between a key's colon and its value"),
    (entry("{kind: text, files: *.jsonl}"), 3, "quotes around a value that starts with `*`"),
    (top("schedule: */5 * * * *"), 4, "quotes around a value that starts with `*`"),
    (entry("{kind: text, files: ${HOME}/x}"), 3, "quotes around a value that holds `${…}`"),
    (top('store: "C:\\Users\\me"'), 4, "single quotes"),
    (top('store: "data\\0"'), 4, "single quotes"),
    (top('store: "\\U99999999"'), 4, "single quotes"),
    (source("prompt_template: {{ q }}", "prompt_completion"), 6, "quotes around a value that starts with `{{`"),
    (source("prompt_template: Q: {{ q }}", "prompt_completion"), 6, "quotes around a value"),
    (source("text: a\n     eos: true"), 7, "not valid YAML"),
    (top("name: 'x"), 5, "from line 4 on"),
    (f"```yaml\n{TOP}```\n", 1, "Remove the ``` lines"),
    (top("---"), 4, "one document"),
    (top("store: !include x"), 4, "no YAML tags"),
    (top("store: !!python/object/apply:os.getcwd []"), 4, "no YAML tags"),
    (f"# ééééé\n{TOP}\x01\n\n\n", 5, "0x1 is not allowed"),
    (top("name: caf\xe9").encode("cp1252"), 4, "Save the file as UTF-8"),
    (TOP.encode("utf-16"), 1, "Save the file as UTF-8"),
    (top("tokenizer: u"), 4, "'tokenizer' is already set on line 1"),
    (top("  a: {kind: chat, files: y}"), 4, "'a' is already set on line 3"),
    (top("store: ${UNSET}"), 4, "UNSET is not set. Set it, or write ${UNSET:-default}"),
    (top("store: ${UNSET-x}"), 4, "${NAME} or ${NAME:-default}"),
    (top("store: ${A:-${B}}"), 4, "${NAME} or ${NAME:-default}"),
    (source("template_args: {enable_thinking: no}", "chat"), 6, "write true or false"),
    (top("storage_options: {s3: {anon: off}}"), 4, "write true or false"),
]
UNKNOWN_KEYS = [
    (top("Store: x"), 4, "unknown key `Store`. Did you mean `store`?"),
    (top("executor: {worker: 2}"), 4, "executor: unknown key `worker`. Did you mean `workers`?"),
    (TOP.replace(": t\n", ": {name: t, pad: x}\n"), 1, "tokenizer: unknown key `pad`"),
    (source("min_char: 3"), 6, "sources.a: unknown key `min_char`. Did you mean `min_chars`?"),
    (entry("{kind: text, path: x}"), 3, "Did you mean `files`?"),
    (entry("{kind: text, hub: {dataset: x, splt: y}}"), 3, "sources.a.hub: unknown key `splt`. Did you mean `split`?"),
    (mixture("seq_len: 5"), 7, "mixtures.m: unknown key `seq_len`. Did you mean `sequence_len`?"),
    (mixture("block_size: 5"), 7, "Did you mean `sequence_len`?"),
    (mixture("zzz: 5"), 7, "Choose from: sources, weight_by"),
    *(
        (text, line, "`max_document_tokens`, on a source, caps one document, and `sequence_len`")
        for text, line in ((top("max_length: 4"), 4), (source("max_length: 4"), 6), (mixture("max_length: 4"), 7))
    ),
    (source("sequence_len: 5"), 6, "`sequence_len` belongs on a mixture, or on an eval"),
    (source("text: t", "chat"), 6, "`text` belongs on a source of kind text, pile"),
    (source("min_chars: 5", "pretokenized"), 6, "`min_chars` belongs on a source of kind"),
    (source("bos: true", "chat"), 6, "come from its template"),
    (source("eos: true", "pretokenized"), 6, "taken as they are"),
    (an_eval("kind: humaneval, files: x, sequence_len: 4, on_bad_row: skip"), 5, "`on_bad_row` belongs on a source"),
    (top('"\\e[31m": 1'), 4, "unknown key `\\x1b[31m`"),
    (
        entry("&base\n    kind: text\n    files: x\n  b:\n    <<: *base\n    fles: y"),
        8,
        "sources.b: unknown key `fles`",
    ),
]
VALUES = [
    ("sources:\n  a: {kind: text, files: x}\n", 1, "`tokenizer` is missing"),
    ("tokenizer: t\n", 1, "add `sources` or `evals`"),
    (top("version: 2"), 4, "version: expected 1; found 2"),
    (top("name:"), 4, "name: expected text; found nothing"),
    (top("name: true"), 4, "put quotes around it"),
    (top("name: ../up"), 4, "a name has A-Z"),
    (top("name: shards"), 4, "choose another name"),
    (top("schedule: daily"), 4, "no cron line"),
    (top("schedule: 0 25 * * *"), 4, "no cron line"),
    (top("timezone: Oslo"), 4, "no time zone"),
    (top("settle: 1:30"), 4, "expected a number such as 0.25 or 30; found '1:30'"),
    (top("executor: {workers: 2, dask: x}"), 4, "either `workers` or `dask`"),
    (entry("data/x.jsonl"), 3, "sources.a: expected a mapping"),
    (entry("{files: x}"), 3, "`kind` is missing. Choose from: text, pile, prompt_completion, chat, pretokenized"),
    (entry("{kind: txt, files: x}"), 3, "Did you mean `text`?"),
    (entry("{kind: humaneval, files: x}"), 3, "under `evals`"),
    (entry("{kind: text}"), 3, "either `files` or `hub`"),
    (source("hub: y"), 3, "either `files` or `hub`, not both"),
    (entry("{kind: text, files: []}"), 3, "sources.a.files: it is empty"),
    (source("max_dropped: 5%"), 6, "found '5%'"),
    (source("max_dropped: 5"), 6, "less than or equal to 1"),
    (source("bos: maybe"), 6, "true, false or auto"),
    (source("encoding: hex"), 6, "no text encoding"),
    (source("delimiter: \\t"), 6, '"\\t", in double quotes'),
    (source("delimiter: ;\n    format: parquet"), 6, "`format` is parquet"),
    (source("max_chars: 100", "pile"), 6, "below `min_chars` (129)"),
    (source("keep_fields: [source]"), 6, "{original_source: source}"),
    (source("where: {lang: []}"), 6, "sources.a.where.lang: it is empty"),
    (source("prompt: a\n    prompt_template: b", "prompt_completion"), 7, "`prompt` or `prompt_template`, not both"),
    (source("prompt: a", "chat"), 3, "need both `prompt`"),
    (source("messages: m\n    completion: c", "chat"), 7, "`messages` or `completion`, not both"),
    (source("roles: {bot: ai}", "chat"), 6, "sources.a.roles.bot: expected 'system'"),
    (source("date: 2025-02-30", "chat"), 6, "2025-01-31"),
    (source("date: 86400", "chat"), 6, "2025-01-31"),
    (source("template_args: {messages: []}", "chat"), 6, "cannot set `messages`"),
    (source("template_fields: [tools]", "chat"), 6, "the source's `tools` key"),
    (an_eval("kind: humaneval, files: x"), 5, "evals.e: `sequence_len` is missing"),
    (an_eval("kind: humaneval, files: {a: x, b: y}, sequence_len: 4"), 5, "one split"),
    (mixture("sequence_len: true"), 7, "expected a number"),
    (mixture("sequence_len: 2k"), 7, "a whole number such as 2048"),
    (mixture("token_budget: 1,000"), 7, "500M"),
    (mixture("token_budget: 1.5"), 7, "whole number"),
    (mixture("token_budget: 1e99T"), 7, "less than or equal to"),
    (mixture(f"token_budget: {'9' * 5000}"), 7, "500M"),
    (mixture("exports:\n      - hf\n      - nemo"), 9, "mixtures.m.exports: expected 'hf', 'llamafactory'"),
    (mixture("exports: [hf, hf]"), 7, "'hf' is listed twice"),
    (mixture("", "{a: 0}"), 6, "every weight is 0"),
    (mixture("", "{a: }"), 6, "it has no weight"),
    (mixture("", "\n      - a: 0.3"), 6, "weights as one mapping"),
    (mixture("temperature: 2", "[a]"), 7, "there is only one"),
    (mixture("temperature: 2", "{a: 1}"), 7, "write `sources` as a list"),
    (mixture("max_repeats: {nope: 2}", "{a: 1}"), 7, "'nope' is not in this mixture"),
    (mixture("max_repeats: {a: 0}", "{a: 1}"), 7, "max_repeats.a: expected greater than 0"),
    (mixture("max_repeats: {a: true}", "{a: 1}"), 7, "not true or false"),
    (mixture("max_repeats: often", "{a: 1}"), 7, "max_repeats: expected a number"),
    (mixture("after: a"), 7, "there is no mixture 'a'. That name is under `sources`"),
    (mixture("after: m"), 7, "cannot be made from itself: m → m"),
    (mixture("after: n\n  n: {sources: a, after: m}"), 8, "m → n → m"),
    (mixture("tokenizer: gpt2"), 7, "there is no 'gpt2' under `tokenizers`. Add it there"),
    (mixture("tokenizer: lama\ntokenizers: {llama: x}"), 7, "Did you mean `llama`?"),
    (mixture("seed: 1\ntokenizers: {raw: x}"), 8, "the name 'raw' is taken"),
    (mixture("seed: 1\ntokenizers: {a-b: x, A_b: y}"), 8, "'A_b' is taken by tokenizers.a-b"),
    (mixture("seed: 1\ntokenizers: {b: {name: x, revison: y}}"), 8, "Did you mean `revision`?"),
    (mixture("same_documents_as: n"), 6, "sources: `same_documents_as` takes this from 'n'; remove it"),
    (mixture("seed: 1\n  n: {same_documents_as: m, seed: 2}"), 8, "seed: `same_documents_as` takes this from 'm'"),
    (mixture("seed: 1\n  n: {same_documents_as: mm}"), 8, "there is no mixture 'mm'. Did you mean `m`?"),
    (mixture("seed: 1\n  n: {same_documents_as: n}"), 8, "cannot be made from itself: n → n"),
    (mixture("seed: 1\n  n: {same_documents_as: m, after: m}"), 8, "'m', which comes after no other mixture"),
    (mixture("max_repeats: 2"), 7, "add weights or a `token_budget`"),
    (mixture("until: all_exhausted\n    token_budget: 5"), 7, "either `token_budget` or `until`"),
    (mixture("layout: packed"), 7, "`packed` needs a `sequence_len`"),
    (mixture("columns: [labels]"), 7, "rows need `input_ids`"),
    (mixture("columns: [input_ids, source]\n    layout: concat\n    sequence_len: 4"), 7, "a concat row holds several"),
]
REFERENCES = [
    (mixture("", "\n      - a\n      - aa"), 8, "mixtures.m.sources: there is no source 'aa'. Did you mean `a`?"),
    (mixture("", "\n      a: 1\n      b:c: 1"), 8, "there is no source 'b'"),
    (mixture("", "[m]"), 6, "That name is under `mixtures`"),
    (mixture("decontaminate: [a]"), 7, "there is no eval 'a'. That name is under `sources`"),
    (mixture("", "[a:web]"), 6, "source 'a' has no `group_by`"),
    (mixture("", "[a, a:web]"), 6, "list one or the other"),
    (mixture("columns: [input_ids, label]"), 7, "Did you mean `labels`?"),
    (top("mixtures:\n  A: {sources: a}"), 5, "taken by sources.a"),
    (top("  tokenizer: {kind: text, files: x}"), 4, "taken by the tokenizer"),
]


@pytest.mark.parametrize(("text", "line", "said"), NOT_YAML + UNKNOWN_KEYS + VALUES + REFERENCES, ids=lambda _: "")
def test_a_fault(fault, text, line, said):
    message = fault(text)
    assert message.startswith(f"line {line}: ")
    assert said in message
    assert len(message) < 600


def test_several_faults_are_told_at_once_in_order(fault):
    told = fault(FULL.replace("watch:", "wach:").replace("prompt:", "promt:").replace("10B", "ten")).split("\n")
    assert [line.partition(":")[0] for line in told] == ["line 7", "line 16", "line 32"]


@pytest.mark.parametrize(
    "line",
    [
        "settle: ${SECRET}",
        "timezone: x${SECRET}",
        "name: a ${SECRET}",
        "schedule: ${SECRET}",
        "executor: ${SECRET}",
        "mixtures:\n  m:\n    sources: ${SECRET}",
        "storage_options: hunter2",
        "storage_options: {s3: hunter2}",
        "storage_options: {s3: {secret:hunter2}}",
        "storage_options: {s3: {secret: *hunter2}}",
        "storage_options: {s3: {secret: 'hunter2}}",
        "storage_option: {s3: {secret: hunter2}}",
        f"settle: https://me:{'hunter2' * 20}@example.org/x",
        "settle: https://example.org/x?signature=hunter2",
        "executor: ['tcp://me:hunter2@head']",
    ],
)
def test_an_error_shows_no_secret(fault, monkeypatch, line):
    monkeypatch.setenv("SECRET", "hunter2")
    assert "hunter2" not in fault(top(line))


_LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (_LAUGHS, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: &a {<<: *a}", "aliases"),
        (f"a: &a {'x' * 400_000}\nb: [{'*a,' * 90_000}]", "aliases"),
        (f"a: {'[' * 40}{']' * 40}", "nested more than 32 deep"),
        ("a: " + "[" * 500_000, "nest"),
        ("- " * 400_000, "nest"),
        ("a: '" + "${A:-" * 200_000 + "'", "write a variable as"),
    ],
    ids=lambda _: "",
)
def test_a_small_file_cannot_stand_for_endless_work(fault, text, said):
    assert said in fault(text)


def test_a_file_over_the_limit_is_refused(load):
    with pytest.raises(RecipeError, match="over 1 MiB"):
        load(TOP + "#" * 2**20)


_SLIPS = [
    "",
    " ",
    "\t",
    "\n",
    ":",
    ",",
    "[",
    "}",
    "'",
    "#",
    "*",
    "&a ",
    "- ",
    "${",
    "~",
    "[]",
    "{}",
    "true",
    "-1",
    "<<",
]


@given(st.lists(st.tuples(st.integers(0, len(FULL)), st.integers(0, 12), st.sampled_from(_SLIPS)), min_size=10))
def test_a_slip_gives_a_recipe_or_a_recipe_error(tmp_path, slips):
    for start, length, typed in slips:
        with contextlib.suppress(RecipeError):
            assert parse_recipe(FULL[:start] + typed + FULL[start + length :], tmp_path).tokenizer.name
