"""The figures of `pretok stats` as lines of text."""

from collections.abc import Iterator

from pretok_dagster.cli.tables import table_lines
from pretok_dagster.core.safe_text import counted
from pretok_dagster.inspecting.decoding import one_line
from pretok_dagster.inspecting.figures import percent
from pretok_dagster.inspecting.selecting.stats import Json

_MOST_COUNTS, _FEW_COUNTS, _LONGEST_VALUE = 30, 5, 60
_IN_BRIEF = {0: "min", 10: "10%", 50: "median", 90: "90%", 100: "max"}
_AMOUNTS = ("Records", "", "Tokens", "")


def stats_lines(result: Json) -> Iterator[str]:
    size = f"{counted(result['records'], 'record')}, {counted(result['tokens'], 'token')}"
    yield f"{result['name']}, version {result['version']}: {size} in {result['split']}"
    if "field" in result:
        yield ""
        yield from _groups(result["field"], result) if "groups" in result else _field(result["field"], result)
    elif not (attributes := result["attributes"]):
        yield f"\nIt has no attribute. Name a field of its records, or try `pretok stats {result['name']} chars`."
    else:
        yield ""
        rows = [(name, f"{one['null']['records']:,}", _brief(one)) for name, one in attributes.items()]
        yield from table_lines(("Attribute", "Null", "Values"), rows, "<><")
        for name, one in attributes.items():
            yield from ("", *_groups(name, one)) if "groups" in one else ()


def _field(name: str, field: Json) -> Iterator[str]:
    null = [("null", *_amounts(field["null"], field))] if field["null"]["records"] else []
    if "counts" in field:
        shown, rest = field["counts"][:_MOST_COUNTS], [*field["counts"][_MOST_COUNTS:], field["others"]]
        others = {unit: sum(one[unit] for one in rest) for unit in field["others"]}
        rows = [(_value(one["value"]), *_amounts(one, field)) for one in shown]
        rows += [("(others)", *_amounts(others, field))] if others["records"] else []
        yield from table_lines((name, *_AMOUNTS), rows + null, "<>>>>")
    else:
        rows = [(str(one["percentile"]), _value(one["value"]), *_amounts(one, field)) for one in field["quantiles"]]
        heading = ("Percentile", name, "Records from there up", *_AMOUNTS[1:])
        yield from table_lines(heading, rows + [("", *one) for one in null], ">>>>>>")
        yield f"\nThe mean is {_value(field['mean'])}."
    yield from _caveat([field])


def _groups(name: str, field: Json) -> Iterator[str]:
    rows = [(_value(one["value"]), *_amounts(one, field), _brief(one)) for one in field["groups"]]
    yield from table_lines((field["by"], *_AMOUNTS, name), rows, "<>>>><")
    yield from _caveat(field["groups"])


def _brief(field: Json) -> str:
    if "counts" not in field:
        quantiles = (one for one in field["quantiles"] if one["percentile"] in _IN_BRIEF)
        return ", ".join(f"{_IN_BRIEF[one['percentile']]} {_value(one['value'])}" for one in quantiles)
    commonest = sorted(field["counts"], key=lambda one: -one["records"])
    said = [f"{_value(one['value'])} ({percent(one['records'] / field['records'])})" for one in commonest[:_FEW_COUNTS]]
    return ", ".join(said + ["…"] * (len(commonest) > _FEW_COUNTS))


def _amounts(part: Json, whole: Json) -> Iterator[str]:
    for unit in ("records", "tokens"):
        yield from (f"{part[unit]:,}", percent(part[unit] / max(1, whole[unit])))


def _value(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.6g}"
    text = "null" if value is None else one_line(value) or '""'
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def _caveat(fields: list[Json]) -> Iterator[str]:
    for field in [one for one in fields if not one["exact"]][:1]:
        what = "quantiles are rounded down a little" if "quantiles" in field else "counts may be too low"
        yield f"There are so many distinct values that the {what}."
