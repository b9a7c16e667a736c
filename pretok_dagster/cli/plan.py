"""`pretok plan`."""

from pretok_dagster.cli.shared import NamesArgument, RecipeOption, console

_ACTIONS = {
    "keep": ("up to date", "dim"),
    "restore": ("back to an earlier version", "cyan"),
    "build": ("build", "bold"),
}


def plan(names: NamesArgument = None, recipe: RecipeOption = None) -> None:
    """Say what would be built, and why."""
    from contextlib import closing

    from rich.filesize import decimal

    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.core.safe_text import printable, some_of
    from pretok_dagster.planning.plan import plan as plan_steps
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.recipe.store_rules import require_name_for_store

    require_name_for_store(loaded := load_recipe(recipe))
    with Terminal() as terminal, closing(Workspace(loaded, terminal)) as workspace:
        intents = list(plan_steps(workspace, names or ()))
    out, width = console(), max(len(intent.step.name) for intent in intents)
    for intent in intents:
        action, style = _ACTIONS[intent.action]
        out.print(f"{intent.step.name:<{width}}  {action}", style=style)
        details = list(intent.reasons)
        works = {"transform": intent.to_transform, "read": intent.to_read, "tokenize": intent.to_tokenize}
        for work, entries in works.items():
            if names := [one.name + (f" ({one.members:,} files)" if one.members else "") for one in entries]:
                details.append(f"to {work}: {some_of(names)}")
        for detail in details:
            out.print(f"{'':<{width}}    {printable(detail)}")
    files = [entry for intent in intents for entry in intent.to_tokenize]
    if outputs := sum(intent.action != "keep" for intent in intents):
        count, size = sum(entry.file_count for entry in files), decimal(sum(entry.size for entry in files))
        out.print(f"\nOutputs to change: {outputs:,}. Files to tokenize: {count:,} ({size}).")
    else:
        out.print("\nNothing to build.")
