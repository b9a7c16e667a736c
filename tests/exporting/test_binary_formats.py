"""Worked examples: with the byte tokenizer, "ab" is 97, 98 and the EOS 257."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

from pretok_dagster.building.workspace import Sizes
from pretok_dagster.core.documents import DOCUMENT_COST
from pretok_dagster.core.errors import DataError
from pretok_dagster.exporting.llmc import Llmc
from pretok_dagster.exporting.megatron import Megatron
from pretok_dagster.exporting.nanotron import Nanotron, readable_count
from pretok_dagster.exporting.olmo import Olmo
from pretok_dagster.io.folder import Folder
from pretok_dagster.io.location import Location

NARROW = bytes.fromhex("6100 6200 0101  6300 0101")
WIDE = bytes.fromhex("61000000 62000000 01010000  63000000 01010000")
PAIRS = [{"prompt": "ab", "completion": "c"}, {"prompt": "d", "completion": "ef"}]


def exported(project, export, sources="web", **options):
    """The files of `train`, by name."""
    project.mixture("mix", sources, shuffle=False, exports=[export], **options)
    project.manifest = project.build()[f"mix.{export}"]
    return {path.name: path.read_bytes() for path in Path(project.manifest.path, "train").iterdir()}


@pytest.fixture
def project(project):
    project.source("web", ["ab", "c"])
    return project


def test_megatron(project):
    index = b"MMIDIDX\0\0" + bytes.fromhex(
        "0100000000000000 08"  # version, type
        "0200000000000000 0300000000000000"  # sequences, documents + 1
        "03000000 02000000"  # lengths
        "0000000000000000 0600000000000000"  # byte offsets
        "0000000000000000 0100000000000000 0200000000000000"  # document boundaries
    )
    assert exported(project, "megatron") == {"part-00000.bin": NARROW, "part-00000.idx": index}
    assert dict(project.manifest.details) == {"format": "megatron", "dtype": "uint16", "loss_masks": False}


def test_nanotron(project):
    assert exported(project, "nanotron") == {
        "part-00000.ds": NARROW,
        "part-00000.ds.index": bytes.fromhex("0300000000000000 0500000000000000"),
        "part-00000.ds.metadata": b"bytes|2\n5\n5.00 T",
    }


def test_llmc(project):
    assert exported(project, "llmc") == {
        "part-00000.bin": bytes.fromhex("88d83401 01000000 03000000") + bytes(4 * 253) + NARROW[:6],
        "part-00001.bin": bytes.fromhex("88d83401 01000000 02000000") + bytes(4 * 253) + NARROW[6:],
    }


@pytest.mark.parametrize(("documents", "in_a_bucket"), [(1, 10), (2, 1), (9, 10), (11, 10), (21, 10)])
def test_llmc_has_the_two_files_that_modded_nanogpt_opens_and_neither_is_small(project, documents, in_a_bucket):
    texts = [f"{number:099}" for number in range(documents)]
    project.write("web/train.jsonl", texts)
    project.write("web/validation.jsonl", ["a", "b"])
    project.recipe["sources"]["web"]["files"] = {split: f"web/{split}.jsonl" for split in ("train", "validation")}
    project.mixture("mix", "web", shuffle=False, exports=["llmc"])
    folder = Path(project.build(sizes=Sizes(part_tokens=in_a_bucket * (100 + DOCUMENT_COST)))["mix.llmc"].path)
    files = [np.fromfile(path, "<u2", offset=1024) for path in sorted(folder.glob("train/*.bin"))]
    assert len(files) == min(2, documents)
    assert np.concatenate(files).tolist() == [id_ for text in texts for id_ in (*text.encode(), 257)]
    assert min(map(len, files)) >= 100 * documents / 4
    assert len(list(folder.glob("validation/*.bin"))) == 1


def test_megatrons_parts_grow_before_there_are_more_than_it_blends():
    assert Megatron.file_edges(32 * 32_766, 32)[:2] == [0, 32]
    for buckets in (32 * 32_766, 32 * 32_766 + 1, 15 * 10**12 // 2**23):
        edges = Megatron.file_edges(buckets, 32)
        assert len(edges) - 1 < 32_767
        assert edges[-1] == buckets


def test_no_small_file_is_left_at_the_end():
    assert Llmc.file_edges(33, 32) == [0, 16, 33]
    assert Llmc.file_edges(64, 32) == [0, 32, 64]
    assert Llmc.file_edges(1, 32) == [0, 1]


def test_olmo(project):
    files = exported(project, "olmo")
    assert (
        gzip.decompress(files.pop("part-00000.csv.gz"))
        == b"0,3,web/train/0,web/0.jsonl,1\n3,5,web/train/1,web/0.jsonl,2\n"
    )
    assert files == {"part-00000.npy": NARROW}


def test_olmo_masks_are_unshifted_and_cover_text_too(project):
    project.source("pairs", PAIRS, kind="prompt_completion")
    files = exported(project, "olmo", ["pairs", "web"], layout="packed", sequence_len=8)
    assert files["part-00000.npy"] == bytes.fromhex("6100 6200 6300 0101  6400 6500 6600 0101") + NARROW
    assert list(files["part-00000.mask"]) == [0, 0, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1]
    assert project.manifest.splits["train"].trained_tokens == 10


def test_documents_stay_whole_under_every_layout(project):
    for layout in ("unpadded", "padded", "packed", "concat"):
        assert exported(project, "megatron", layout=layout, sequence_len=2)["part-00000.bin"] == NARROW


def test_truncation_and_dropping_are_kept(project):
    project.source("pairs", [*PAIRS, {"prompt": "g", "completion": ""}], kind="prompt_completion", train_on="all")
    cut = exported(project, "nanotron", "pairs", sequence_len=3, overlong="truncate")
    assert cut["part-00000.ds"] == bytes.fromhex("6100 6200 6300  6400 6500 6600  6700 0101")
    dropped = exported(project, "nanotron", "pairs", sequence_len=3, max_dropped=1)
    assert dropped["part-00000.ds"] == bytes.fromhex("6700 0101")


def test_added_tokens_widen_every_format_and_nothing_wraps(project):
    project.widen_tokenizer(engine="reference")
    project.source("web", ["ab", "c", "<t65536>"], special_token_text="parse")
    ids = WIDE + bytes.fromhex("00000100 01010000")

    assert exported(project, "olmo")["part-00000.npy"] == ids
    assert exported(project, "llmc")["part-00001.bin"] == struct.pack("<3i1012x", 20240801, 7, 4) + ids[12:]
    nanotron = exported(project, "nanotron")
    assert (nanotron["part-00000.ds"], nanotron["part-00000.ds.metadata"]) == (ids, b"bytes|4\n7\n7.00 T")
    megatron = exported(project, "megatron")
    assert (megatron["part-00000.bin"], megatron["part-00000.idx"][17]) == (ids, 4)
    assert struct.unpack_from("<3i3q", megatron["part-00000.idx"], 34) == (3, 2, 2, 0, 12, 20)


@pytest.mark.parametrize(
    ("part", "most", "narrow", "wide"),
    [
        (Llmc, 65_536, "uint16", "uint32"),
        (Megatron, 65_499, "uint16", "int32"),
        (Nanotron, 65_536, "uint16", "uint32"),
        (Olmo, 256, "uint8", "uint16"),
        (Olmo, 65_536, "uint16", "uint32"),
    ],
)
def test_each_format_widens_where_its_readers_do(part, most, narrow, wide):
    assert (part.id_type(most).name, part.id_type(most + 1).name) == (narrow, wide)


def test_offsets_pass_32_bits(tmp_path):
    """Three documents of 2^31 - 1 tokens, described without their ids."""
    folder, lengths = Folder(Location(str(tmp_path))), [np.full(2, 2**31 - 1, "<i4"), np.full(1, 2**31 - 1, "<i4")]
    for part in (Megatron, Nanotron):
        part(folder, "x", part.id_type(10**5), "name", False, 1, [], None).describe(lengths, [])
    assert struct.unpack_from("<3q", folder.read("x.idx"), 34 + 12) == (0, 8_589_934_588, 17_179_869_176)
    assert struct.unpack("<3Q", folder.read("x.ds.index")) == (2_147_483_647, 4_294_967_294, 6_442_450_941)
    assert folder.read("x.ds.metadata") == b"name|4\n6442450941\n6.44 GT"


def test_readable_counts():
    expected = {
        12: "12.0 T",
        999: "999 T",
        1000: "1.00 kT",
        9_996: "10.0 kT",
        999_500: "1.00 MT",
        79_276_542: "79.3 MT",
    }
    assert {count: readable_count(count) for count in expected} == expected


def test_no_file_name_breaks_a_line_of_olmos_table(project):
    (project.folder / "web/0.jsonl").rename(project.folder / 'web/a,"b\né.jsonl')
    table = gzip.decompress(exported(project, "olmo")["part-00000.csv.gz"])
    assert table.splitlines()[0] == b"0,3,web/train/0,web/a%2C%22b%0A%C3%A9.jsonl,1"


@pytest.mark.parametrize("export", ["llmc", "megatron", "nanotron"])
def test_a_format_with_no_mask_refuses_untrained_tokens(project, export):
    project.source("pairs", PAIRS, kind="prompt_completion")
    message = rf"(?s)the {export} export of 'mix'.* 2 of 4 documents .*pairs/0.jsonl, line 1 .*`train_on: all`"
    with pytest.raises(DataError, match=message):
        exported(project, export, ["web", "pairs"])
    assert not list(project.store.glob(f"*/mix.{export}/*"))


@pytest.mark.parametrize("export", ["megatron", "olmo"])
def test_labels_that_are_not_the_ids_are_refused_not_lost(project, export):
    project.source("ids", [{"input_ids": [1, 2, 3], "labels": [2, 3, 4]}], kind="pretokenized", check_labels=False)
    with pytest.raises(DataError, match="neither its ids nor -100"):
        exported(project, export, "ids")
