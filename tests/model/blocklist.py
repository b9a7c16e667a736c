"""What a `blocklist` means: its matches go, with their exact copies in any source, also once the match is gone."""

import json
from collections import Counter

from tests.model.sources import Record, function_named, parse, read_files, transform


class Blocklist:
    """`matches` has each matched record, before and after its transform. `earlier` are those of the last build."""

    def __init__(self, folder, recipe, tokenizer, earlier=()):
        lines = (folder / recipe["blocklist"]).read_text() if "blocklist" in recipe else "[]"
        self.entries, self.tokenizer, self.matches = json.loads(lines), tokenizer, list(earlier)
        for name, options in recipe["sources"].items() if self.entries else ():
            functions, seen = [function_named(folder, one) for one in options.get("transform", [])], Counter()
            for split, file, line, raw in read_files(folder, options["files"]):
                seen[split] += 1
                if self.has_an_entry(raw, options):
                    is_taken = seen[split] <= options.get("take", seen[split])
                    forms = [raw, *transform(raw, functions if is_taken else [], options.get("transform_args", {}))]
                    self.matches += [
                        Record(
                            name, options["kind"], split, file, line, raw, one, False, *parse(one, options, tokenizer)
                        )
                        for one in forms
                        if isinstance(one, dict) and one.get("text") != ""
                    ]

    def has_an_entry(self, fields, options):
        _, _, frame, prompt, replies = parse(fields, options, self.tokenizer)
        text = " ".join([frame, prompt, *replies]).lower()
        return any(
            entry["text"].lower() in text if "text" in entry else fields[entry["field"]] == entry["equals"]
            for entry in self.entries
        )

    def blocks(self, fields, options):
        if not self.entries:
            return False
        content, *_ = parse(fields, options, self.tokenizer)
        return self.has_an_entry(fields, options) or any(content == one.content for one in self.matches)
