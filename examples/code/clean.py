import re

from pretok_dagster import Drop

LICENCE = re.compile(r"\A(#.*\n)*#.*(Copyright|SPDX).*\n(#.*\n)*\s*")


def code(record, longest_line):
    text = LICENCE.sub("", record["text"])
    if "DO NOT EDIT" in text[:500]:
        raise Drop("generated", "it says DO NOT EDIT")
    if (longest := max(map(len, text.split("\n")))) > longest_line:
        raise Drop("long_lines", f"one line has {longest} characters")
    return {"text": f"# {record['path']}\n{text}", "path": record["path"]}
