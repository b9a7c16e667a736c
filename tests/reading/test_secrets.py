"""A secret is sent as written, to its own origin alone, and is kept nowhere."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import public_url, redact
from tests.project import snapshot, texts_of
from tests.reading.helpers import fields, jsonl, listing
from tests.reading.web_server import WebServer

ROWS = [{"text": "a"}]
SIGNED = "X-Amz-Credential=key%2F2026%2Fs3&at=12%3A00&name=a''b%7E+c|d&Signature=hunter2%3D"


@pytest.fixture
def servers():
    with WebServer() as first, WebServer() as second:
        first.files["a.jsonl"] = second.files["a.jsonl"] = jsonl(ROWS)
        yield first, second


def heard(server, header):
    return {headers[header] for _, _, headers in server.requests}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://host/d.jsonl?x=a''b&Signature=S", "https://host/d.jsonl"),
        ("https://me:p@ss@host:8443/it's a.jsonl?x=a b&Signature=S#key=S", "https://host:8443/it's a.jsonl"),
        ("HTTPS://token@[::1]?S", "HTTPS://[::1]"),
        ("https://me:S/S@host/d.jsonl", "https://…"),
        ("https://proxy/https://me:S@host/d.jsonl?S", "https://proxy/https://host/d.jsonl"),
        ("zip://a.jsonl::https://me:S@host/d.zip?S", "zip://a.jsonl::https://host/d.zip"),
        pytest.param("http://a/" * 5000, "http://…", id="endless"),
        ("sftp://me:S@host/d", "sftp://host/d"),
        ("abfs://c@account.dfs.core.windows.net/d?sv=1&sig=S/S", "abfs://c@account.dfs.core.windows.net/d"),
        ("s3://bucket/a.jsonl?X-Amz-Signature=S", "s3://bucket/a.jsonl"),
        *(
            (same, same)
            for same in ["s3://b/part-?/lang=en/#1", "hf://datasets/a/b@main/c", "what?x=1", "s3://b[12]/a"]
        ),
    ],
)
def test_what_is_shown_of_a_url(url, expected):
    assert public_url(url) == expected


@given(login=st.text(max_size=12), query=st.text(max_size=12))
def test_no_part_of_any_login_or_query_is_shown(login, query):
    assert public_url(f"https://{quote(login, safe=':@')}@host/a?{query}&Signature=S") == "https://host/a"
    quoted = f"403, url='https://host/a?{''.join(query.split())}&Signature=S'. Try again?"
    assert redact(quoted) == "403, url='https://host/a'. Try again?"


def test_a_signed_url_is_sent_as_written_also_after_a_redirect(servers, tmp_path):
    first, second = servers
    second.signature = SIGNED
    second.files["é 100%/b.jsonl"] = jsonl(ROWS)
    first.redirects["moved.jsonl"] = f"{second.url}/a.jsonl?{SIGNED}"
    first.redirects["spaced.jsonl"] = f"{second.url}/%C3%A9 100%25/b.jsonl?{SIGNED}"
    urls = [f"{second.url}/{path}?{SIGNED}" for path in ("a.jsonl", "é 100%/b.jsonl", "%C3%A9%20100%25%2Fb.jsonl")]
    listed = listing(tmp_path, files=[*urls, f"{first.url}/moved.jsonl", f"{first.url}/spaced.jsonl"])
    assert [fields(file) for file in listed.files] == [ROWS] * 5
    assert f"/%C3%A9%20100%25%2Fb.jsonl?{SIGNED}" in {path for _, path, _ in second.requests}


CREDENTIALS = [
    ({"headers": {"Authorization": "Bearer hunter2"}}, "Authorization", "Bearer hunter2"),
    ({"headers": {"X-Api-Key": "hunter2\n"}}, "X-Api-Key", "hunter2"),
    ({"client_kwargs": {"headers": {"PRIVATE-TOKEN": "hunter2"}}}, "PRIVATE-TOKEN", "hunter2"),
    ({"cookies": {"session": "hunter2"}}, "Cookie", "session=hunter2"),
    ({"client_kwargs": {"cookies": {"session": "hunter2"}}}, "Cookie", "session=hunter2"),
]


@pytest.mark.parametrize(("options", "header", "value"), CREDENTIALS)
def test_with_two_origins_the_recipe_must_say_whose_a_credential_is(servers, tmp_path, options, header, value):
    first, second = servers
    files = [f"{server.url}/a.jsonl" for server in servers]
    with pytest.raises(RecipeError, match=f"line 1: storage_options.http.*a key such as `{first.url}:`") as raised:
        listing(tmp_path, {"storage_options": {"http": options}}, files=files)
    assert (first.requests, "hunter2" in str(raised.value)) == ([], False)

    owned = {"http": {"headers": {"User-Agent": "me"}}, f"{first.url}/": options}
    assert [fields(file) for file in listing(tmp_path, {"storage_options": owned}, files=files).files] == [ROWS, ROWS]
    assert (heard(first, header), heard(second, header)) == ({value}, {None})
    assert heard(first, "User-Agent") == heard(second, "User-Agent") == {"me"}


@pytest.mark.parametrize(("options", "header", "value"), CREDENTIALS)
def test_a_credential_follows_a_redirect_only_within_its_origin(servers, tmp_path, options, header, value):
    first, second = servers
    first.redirects = {"b.jsonl": "/c.jsonl", "c.jsonl": f"{second.url}/a.jsonl"}
    (file,) = listing(tmp_path, {"storage_options": {"http": options}}, files=f"{first.url}/b.jsonl").files
    assert (fields(file), heard(first, header), heard(second, header)) == (ROWS, {value}, {None})


def test_so_does_a_login_in_the_url(servers, tmp_path):
    first, second = servers
    first.redirects = {"b.jsonl": f"{second.url}/a.jsonl"}
    (file,) = listing(tmp_path, files=first.url.replace("//", "//me:a%2Fb@") + "/b.jsonl").files
    assert fields(file) == ROWS
    assert (heard(first, "Authorization"), heard(second, "Authorization")) == ({"Basic bWU6YS9i"}, {None})


@pytest.mark.parametrize(
    "top",
    [
        {"tokenizer": "https://other.test/tokenizer"},
        {"tokenizer": {"name": "gpt2", "chat_template": "https://data.test:8443/chat.jinja"}},
        {"evals": {"quiz": {"kind": "humaneval", "sequence_len": 8, "files": "https://other.test/quiz.jsonl"}}},
    ],
    ids=["tokenizer", "template", "eval"],
)
def test_every_url_of_the_recipe_counts(project, top):
    project.recipe["storage_options"] = {"https": {"headers": {"Authorization": "hunter2"}}}
    files = ["https://data.test/a.jsonl", "https://me@DATA.test:443/b.jsonl", "http://other.test/c.jsonl"]
    project.recipe["sources"]["web"] = {"kind": "text", "files": files}
    project.save()
    project.recipe.update(top)
    with pytest.raises(RecipeError, match="Say whose it is"):
        project.save()


@pytest.mark.parametrize(
    ("top", "files", "message"),
    [
        ({"storage_options": {"https://a.test/d?hunter2": {}}}, "d", "whole origin; write `https://a.test`"),
        ({"storage_options": {"a.test": {}}}, "d", "write `https://a.test`"),
        ({"storage_options": {"https://${HOST}": {}}}, "d", "write the origin out"),
        ({}, "https://me:hunter2/x@a.test/a.jsonl", "write `/` as %2F"),
        (
            {"storage_options": {"abfs": {"sas_token": "hunter2"}}},
            [f"abfs://c@{account}.dfs.core.windows.net/d" for account in ("one", "two")],
            "a key such as `abfs://one.dfs.core.windows.net:`",
        ),
    ],
    ids=["path", "host", "variable", "password", "azure"],
)
def test_slips_are_named_without_the_secret(tmp_path, top, files, message):
    with pytest.raises(RecipeError, match=message) as raised:
        listing(tmp_path, top, files=files)
    assert "hunter2" not in str(raised.value)


def test_a_build_from_signed_urls_stores_no_secret(project, servers):
    first, second = servers
    first.files.update({f"tok/{file.name}": file.read_bytes() for file in (project.folder / "bytes").iterdir()})
    first.files["ids.jsonl"] = jsonl([{"input_ids": [98, 257]}])
    second.files["chat.jinja"] = b"{{ messages }}"
    query = "x=a''b\" c&Signature=hunter2"
    with_login = first.url.replace("//", "//me:hunter2 hunter2@")
    project.recipe["tokenizer"] = {"name": f"{with_login}/tok", "chat_template": f"{second.url}/chat.jinja?{query}"}
    project.recipe["storage_options"] = {first.url: {"headers": {"X-Api-Key": "hunter2"}}}
    project.recipe["sources"] = {
        "web": {"kind": "text", "files": f"{with_login}/a.jsonl?{query}", "exclude": f"{first.url}/b.jsonl?{query}"},
        "ids": {
            "kind": "pretokenized",
            "files": f"{first.url}/ids.jsonl?{query}",
            "tokenized_with": first.url.replace("//", "//you:hunter2@") + "/tok",
        },
    }
    assert texts_of(project.mix(["web", "ids"], shuffle=False)) == ["a$", "b$"]
    assert (heard(first, "X-Api-Key"), heard(second, "X-Api-Key")) == ({"hunter2"}, {None})
    stored = {path: data for path, (data, _) in snapshot(project.store).items()}
    assert any(f"{first.url}/a.jsonl".encode() in data for path, data in stored.items() if path.name == "README.md")
    assert [path for path, data in stored.items() if b"hunter2" in data or b"x=a" in data] == []
    assert "hunter2" not in json.dumps(project.warnings)


def test_what_the_first_release_recorded_of_a_query_reaches_no_new_card(project, servers, monkeypatch):
    url = f"{servers[0].url}/a.jsonl"
    project.recipe["sources"]["web"] = {"kind": "text", "files": f"{url}?x=a''b&Signature=hunter2"}
    with monkeypatch.context() as released:
        released.setattr("pretok_dagster.recipe.model.Recipe.shown", lambda _, written: written.replace("?x=a", ""))
        assert "hunter2" in str(project.build()["web.raw"].details)
    project.mix(["web"])
    card = Path(project.manifest.path, "README.md").read_text()
    assert (card.count(url), "hunter2" in card) == (3, False)
