"""What `pretok build` says of the outputs: their sizes, what each left out, and each mixture's shares."""

from collections.abc import Mapping, Sequence

from pretok_dagster.cli.shared import console
from pretok_dagster.cli.tables import table_lines
from pretok_dagster.inspecting.figures import figures_of, losses_of, percent
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, SubsetManifest
from pretok_dagster.store.records import changed_by_transform


def print_summary(outputs: Mapping[str, Manifest]) -> None:
    subsets = {name: output for name, output in outputs.items() if isinstance(output, SubsetManifest)}
    outputs, rows = {name: output for name, output in outputs.items() if name not in subsets}, []
    for name, output in outputs.items():
        figures = figures_of(output)
        rows.append((name, f"{figures.rows:,}", f"{figures.tokens:,}", f"{figures.dropped:,}", output.path))
    _print_table(("Output", "Rows", "Tokens", "Dropped", "Folder"), rows, "<>>><")

    if subsets:
        console().print()
        taken = [
            (name, f"{one.ledger.records.out:,}", f"{one.ledger.records.taken_in:,}", one.details.described_thresholds)
            for name, one in subsets.items()
        ]
        _print_table(("Subset", "Records", "Of", ""), taken, "<>><")

    losses = [(name, loss.reason, loss.amount) for name, output in outputs.items() for loss in losses_of(output)]
    if losses:
        console().print()
        _print_table(("Left out by", "As", ""), losses, "<<<")

    changes = [
        (name, transform, what, f"{count:,}")
        for name, output in outputs.items()
        for transform, what, count in changed_by_transform(output.ledger)
    ]
    if changes:
        console().print()
        _print_table(("Changed in", "By", "What", "Count"), changes, "<<<>")

    for name, output in outputs.items():
        if isinstance(output, MixtureManifest):
            unit = output.details.weight_by.replace("_", " ")
            has_earlier = any(one.earlier_passes for one in output.details.members)
            members = [
                (
                    one.name,
                    f"{one.asked:.1%}",
                    f"{one.achieved:.1%}",
                    f"{one.earlier_passes:,.2f} + {one.passes:,.2f}" if has_earlier else f"{one.passes:,.2f}",
                    "-" if one.unused is None else percent(one.unused),
                )
                for one in output.details.members
            ]
            console().print()
            _print_table(
                (f"In {name}, by {unit}", "Asked", "Share", "Earlier + passes" if has_earlier else "Passes", "Unused"),
                members,
                "<>>>>",
            )
            for branch in output.details.branches:
                console().print(f"It comes after {branch}.")


def _print_table(heading: Sequence[str], rows: Sequence[Sequence[str]], sides: str) -> None:
    for number, line in enumerate(table_lines(heading, rows, sides)):
        console().print(line, style=None if number else "bold")
