"""Holds a build's outputs to the model."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from tests.model import exports
from tests.model.blocklist import Blocklist
from tests.model.curation import Mixture, check_curation
from tests.model.exports import parquet_rows
from tests.model.figures import check_report, check_trace
from tests.model.selection import check_rows, check_selection, fates, fitted, remainder
from tests.model.sources import SPLITS, eval_items, eval_rows, ids_in, read_source
from tests.model.subsets import Parts


def manifest_of(output):
    return json.loads(Path(output.path, "manifest.json").read_text())


def arrow_rows(folder):
    return [row for part in sorted(folder.glob("*.arrow")) for row in pa.ipc.open_file(part).read_all().to_pylist()]


def account(taken_in, out, added=(), dropped=(), unselected=0):
    added, dropped = (dict(+Counter(dict(counts))) for counts in (added, dropped))
    return {"in": taken_in, "added": added, "out": out, "dropped": dropped, "unselected": unselected}


class Model:
    """A project as the model reads it. `mixtures` and `versions`, by `NAME@VERSION`, grow as they are observed."""

    def __init__(self, folder, recipe, tokenizer, versions, blocked=()):
        self.folder, self.recipe, self.tokenizer = folder, recipe, tokenizer
        self.blocklist = Blocklist(folder, recipe, tokenizer, blocked)
        self.sources = {
            name: read_source(folder, name, one, tokenizer, self.blocklist) for name, one in recipe["sources"].items()
        }
        self.parts = Parts(folder, recipe, self.sources)
        self.path = folder / "pretok.yaml"
        self.mixtures, self.versions = {}, versions

    def check(self, outputs):
        for name, source in self.sources.items():
            check_source(source, manifest_of(outputs[name]))
        for name, options in self.recipe["evals"].items():
            expected = list(eval_rows(self.folder, options, self.tokenizer))
            assert parquet_rows(Path(outputs[name].path, "test")) == expected
        for name in self.recipe["mixtures"]:
            self.check_mixture(self.observe(name, outputs[name]), outputs)

    def voids(self):
        """What a build says of each source, and each named group, of which the filters have left nothing."""
        yield from (f"source {name!r} has no documents" for name, one in self.sources.items() if not one.documents)
        kept = {document.record for source in self.sources.values() for document in source.documents}
        for options in self.recipe["mixtures"].values():
            for _, entry, records in self.parts.members(options["sources"]):
                if not kept & records:
                    part, _, group = entry.partition(":")
                    yield f"{part!r} has no document of group {group!r}"

    def check_figures(self):
        check_report(self)
        for mixture in self.mixtures.values():
            check_trace(self, mixture)

    def judged(self, name, curated):
        """The mixture, with the verdicts in the folder of its curation, if it has one."""
        mixture = self.mixtures[name] = self.mixture(name)
        mixture.order = {split: [] for split in SPLITS}
        listed = arrow_rows(curated / "drop-lists") if curated else []
        verdicts = {mixture.documents[row["document"]]: row["reason"] for row in listed}
        for one in mixture.documents:
            is_of_another_group = mixture.outsiders.get(one.record) == "unselected"
            mixture.verdicts[one] = verdicts.get(one, "unselected" if is_of_another_group else one.record.split)
        return mixture

    def observe(self, name, output):
        """The mixture, with the build's seeded choices."""
        folder, curated = Path(output.path), f"{name}.curated"
        version = manifest_of(output)["inputs"].get(curated)
        mixture = self.judged(name, version and folder.parents[1] / curated / version)
        documents = mixture.documents
        for split in SPLITS:
            selected = arrow_rows(folder / "selected-documents" / split)
            mixture.order[split] = [documents[row["document"]] for row in selected]
        mixture.slices = arrow_rows(folder / "provenance-by-document")
        self.versions[f"{name}@{output.version}"] = mixture
        return mixture

    def mixture(self, name):
        options, earlier = self.recipe["mixtures"][name], {}
        for phase in map(self.phase, options.get("after", [])):
            earlier |= {one.name: one for one in [*phase.earlier, phase]}
            options = {key: phase.options[key] for key in ("dedup", "decontaminate") if key in phase.options} | options
        evals = [self.recipe["evals"][one] for one in options.get("decontaminate", [])]
        texts = [text for one in evals for item in eval_items(self.folder, one) for text in item]

        parts = [entry.partition(":")[0] for entry in options["sources"]]
        sources = list(dict.fromkeys(self.parts.source_of[part] for part in parts))
        documents = [one for source in sources for one in self.sources[source].documents]
        members = list(self.parts.members(options["sources"]))
        outsiders = {
            record: "unselected" if any(record in self.parts.values[part] for part in parts) else "subset"
            for record in {one.record for one in documents}.difference(*(records for *_, records in members))
        }
        phases, blocked = list(earlier.values()), self.blocklist.matches
        return Mixture(name, options, sources, documents, members, outsiders, phases, texts, blocked)

    def phase(self, link):
        """What one entry of `after` says that the model has seen."""
        if isinstance(link, str):
            return self.versions.get(link) or self.mixtures[link.removesuffix("@latest")]
        whole = self.phase(link["mixture"])
        seen = {one["document"] for one in whole.slices if one["split"] == "train" and one["row"] < link["rows"]}
        return replace(whole, order={"train": [whole.documents[number] for number in seen]})

    def check_mixture(self, mixture, outputs):
        check_curation(mixture)
        check_selection(mixture)
        options, output = mixture.options, outputs[mixture.name]
        manifest = manifest_of(output)
        left_out = arrow_rows(Path(output.path, "left-out"))
        left_out = [row for row in left_out if row["reason"] not in ("remainder", "truncated")]
        assert Counter((row["source"], row["file"], row["line"], row["reason"]) for row in left_out) == Counter(
            (one.record.source, one.record.file, one.record.line, fate)
            for one, fate in fates(mixture).items()
            if fate not in SPLITS
        )
        for split, order in mixture.order.items():
            rows, documents = parquet_rows(Path(output.path, split)), [fitted(one, options) for one in order]
            check_rows(rows, documents, options, self.tokenizer.eos_token_id)
            check_provenance(mixture, split, rows)
            assert manifest["splits"].get(split, {"rows": 0})["rows"] == len(rows)
            for name in options.get("exports", []) if rows else []:
                folder = Path(outputs[f"{mixture.name}.{name}"].path, split)
                exports.CHECKS[name](folder, rows, documents, self.recipe["sources"])
        for unit, expected in mixture_ledger(mixture).items():
            assert manifest["ledger"][unit] == expected, f"{mixture.name}: the ledger's {unit}"


def check_source(source, manifest):
    ledger, name, records = manifest["ledger"], manifest["name"], len(source.records)
    dropped = Counter(reason for *_, reason in source.dropped_records)
    assert ledger["records"] == account(source.read, records, {"transform": source.extra_pieces}, dropped), name
    dropped = Counter(reason for *_, reason in source.dropped_documents)
    examples = len(source.documents) + dropped.total() - records
    assert ledger["documents"] == account(records, len(source.documents), {"examples": examples}, dropped), name
    cut_off = sum(one.uncut.tokens - one.tokens for one in source.documents)
    padding = sum(one.fields.get("attention_mask", []).count(0) for one in source.records)
    dropped = Counter(ledger["tokens"]["dropped"])
    assert (dropped["max_document_tokens"], dropped["padding"]) == (cut_off, padding), name
    for split, found in manifest["splits"].items():
        own = [one for one in source.documents if one.record.split == split]
        expected = [len(own), sum(one.tokens for one in own), sum(one.trained_tokens for one in own)]
        assert [found["documents"], found["tokens"], found["trained_tokens"]] == expected, name


def check_provenance(mixture, split, rows):
    """The slices that a row is said to have are all of its tokens."""
    expected = [Counter() for _ in rows]
    for one in mixture.slices:
        if one["split"] == split:
            document = fitted(mixture.documents[one["document"]], mixture.options)
            assert (one["file"], one["line"]) == (document.record.file, document.record.line)
            expected[one["row"]].update(ids_in(document.columns)[one["start"] : one["start"] + one["length"]])
    assert [Counter(ids_in(row)[: sum(row.get("attention_mask", [])) or None]) for row in rows] == expected


def mixture_ledger(mixture):
    options = mixture.options
    selected = [one for order in mixture.order.values() for one in order]
    ledger = {}
    for unit, size in {"documents": lambda one: 1, "tokens": lambda one: one.tokens}.items():
        dropped, first_uses = Counter(), 0
        for document, fate in fates(mixture).items():
            if fate in (*SPLITS, "unselected"):
                kept = size(document if document.record in mixture.outsiders else fitted(document, options))
                dropped["truncated"] += size(document) - kept
                dropped["unselected"] += kept * (fate == "unselected")
                first_uses += kept * (fate != "unselected")
            else:
                dropped[fate] += size(document)
        total = sum(size(fitted(one, options)) for one in selected)
        dropped["remainder"] = remainder(mixture)[unit]
        unselected = dropped.pop("unselected", 0)
        taken_in, out = sum(map(size, mixture.documents)), total - dropped["remainder"]
        ledger[unit] = account(taken_in, out, {"repeats": total - first_uses}, dropped, unselected)
    return ledger
