"""What attributes, subsets and groups mean: which records each member of a mixture stands for.

A content hash orders the ties of a percentile, so the draws rank only by values that no two records share.
"""

import json
from bisect import bisect_right

from tests.model.sources import characters_in, function_named, meets


def values_of(folder, options, records):
    """All that a subset can ask of each record. An attribute hides a field of its name."""
    values = {one: {**one.fields, "chars": characters_in(one)} for one in records}
    for name, attribute in options.get("attributes", {}).items():
        if "function" in attribute:
            function = function_named(folder, attribute["function"])
            found = function([dict(one.fields) for one in records], **attribute.get("args", {}))
        else:
            rows = map(json.loads, (folder / attribute["files"]).read_text().splitlines())
            table = {row[attribute["by"]]: row[attribute["field"]] for row in rows}
            found = [table.get(one.fields[attribute["by"]]) for one in records]
        for record, value in zip(records, found, strict=True):
            values[record][name] = value
    return values


def meeting(values, name, condition):
    """The records of `values` that meet one condition. A held-out record is placed among the training ones."""
    known = {record: own[name] for record, own in values.items() if own[name] is not None}
    if "percentile" not in condition:
        return {record for record, value in known.items() if meets(value, condition)}
    ranked = sorted(value for record, value in known.items() if record.split == "train")
    low, high = (len(ranked) * bound // 100 for bound in condition["percentile"])
    # One that is below them all has the rank -1, which only a range from 0 takes.
    low = low if condition["percentile"][0] else -1
    return {record for record, value in known.items() if low <= bisect_right(ranked, value) - 1 < high}


class Parts:
    """A recipe's sources and subsets, each with the values of its records."""

    def __init__(self, folder, recipe, sources):
        self.values, self.source_of, self.group_by = {}, {}, {}
        for name, options in recipe["sources"].items():
            self.values[name] = values_of(folder, options, sources[name].records)
            self.source_of[name], self.group_by[name] = name, options.get("group_by")
        for name, options in recipe["subsets"].items():
            whole = self.values[parent := options["source"]]
            passing = [meeting(whole, *condition) for condition in options["where"].items()]
            self.values[name] = {record: whole[record] for record in set(whole).intersection(*passing)}
            self.source_of[name] = self.source_of[parent]
            self.group_by[name] = options.get("group_by", self.group_by[parent])

    def members(self, entries):
        """For a mixture's `sources`: each member's name, its entry and its records."""
        for entry in entries:
            name, _, group = entry.partition(":")
            if not group:
                yield entry, entry, set(self.values[name])
                continue
            groups = {record: own[self.group_by[name]] for record, own in self.values[name].items()}
            unlisted = sorted({one for one in groups.values() if f"{name}:{one}" not in entries})
            for one in unlisted if group == "*" else [group]:
                yield f"{name}:{one}", entry, {record for record in groups if groups[record] == one}
