"""What an earlier reader may have made wrongly is made again."""

import gzip

import pytest

from pretok_dagster.core.errors import DataError
from tests.project import texts_of
from tests.reading.helpers import in_every_format, jsonl, write

SOUND = jsonl([{"text": "a"}] * 3)


@pytest.fixture
def built_as_before(project, monkeypatch):
    """Builds these files under keys with no revision, with no check for zeros, and with JSON objects one to a line."""

    def build(files):
        write(project.folder / "data", files)
        project.recipe["sources"]["data"] = {"kind": "text", "files": "data", "on_bad_row": "skip", "max_dropped": 1}
        with monkeypatch.context() as before:
            before.setattr("pretok_dagster.reading.content.refusing_zeros", lambda chunks: chunks)
            before.setattr("pretok_dagster.reading.formats.json._has_an_object_over_lines", lambda *_: False)
            for module in ("sharding", "inventory"):
                before.setattr(f"pretok_dagster.building.{module}.reader_revisions", lambda entry: [])
            return project.build()["data"]

    return build


def test_zeros_that_were_skipped_as_one_bad_row_now_stop_the_build(project, built_as_before):
    built_as_before({"a.jsonl": SOUND + bytes(50)})
    with pytest.raises(DataError, match=r"a\.jsonl: it has zeros"):
        project.build()


def test_an_object_whose_lines_were_skipped_is_now_read(project, built_as_before):
    assert built_as_before({"a.jsonl": SOUND + b'{"id": 1,\n "text": "b"}\n'}).ledger.records.dropped["bad_row"] == 2
    assert sorted(texts_of(project.mix(["data"]))) == ["a$", "a$", "a$", "b$"]


def test_each_mended_format_gets_new_shards_once_and_its_source_a_new_version(project, built_as_before):
    files = {**in_every_format(["a"]), "a.txt": b"a", "b.jsonl.gz": gzip.compress(SOUND)}
    before = built_as_before(files).version
    version = project.build()["data"].version
    assert (version != before, project.built) == (True, len(files))
    assert (project.build()["data"].version, project.built) == (version, 0)
