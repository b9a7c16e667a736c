"""datatrove's quality filters, set as FineWeb sets them. Runs in the peers' venv.

`datatrove_rules.py TEXTS.json VERDICTS.json` gives each text `ok`, or the reason for dropping it, under each of
`gopher`, `c4` and `fineweb`.
"""

import json
import sys
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline import filters

RULES = {
    "gopher": [filters.GopherRepetitionFilter(), filters.GopherQualityFilter()],
    "c4": [filters.C4QualityFilter(filter_no_terminal_punct=False)],
    "fineweb": [filters.FineWebQualityFilter()],
}


def verdict(rules, text):
    results = (rule.filter(Document(text, id="")) for rule in rules)
    return next((result[1] for result in results if result is not True), "ok")


def judge_each(documents, _rank, _world_size):
    for document in documents:
        document.metadata.update({name: verdict(rules, document.text) for name, rules in RULES.items()})
        yield document


if __name__ == "__main__":
    texts = json.loads(Path(sys.argv[1]).read_text())
    verdicts = {name: [verdict(rules, text) for text in texts] for name, rules in RULES.items()}
    Path(sys.argv[2]).write_text(json.dumps(verdicts))
