"""What a config says of the keys and the roles of turns."""

from collections.abc import Mapping
from typing import Any, get_args

from pretok_dagster.recipe.sources.turns import Role
from pretok_dagster.records.chats.shapes import ROLES
from pretok_dagster.scaffold.converting.settings import Settings


def check_turn_keys(settings: Settings, role_key: str, content_key: str) -> None:
    """pretok reads both usual spellings unasked, and no other."""
    for key, known in ((role_key, ("role", "from")), (content_key, ("content", "value"))):
        if settings.text(key, known[0]) not in known:
            raise settings.refusal(key, f"pretok reads `{known[0]}` or `{known[1]}`. A `transform` can rename the key.")


def roles_to_map(settings: Settings, roles: Mapping[str, tuple[str, list[str]]]) -> dict[str, Any]:
    """The source's `roles`, if it needs any. Each setting gives one of pretok's roles, and the data's names for it."""
    mapped = {}
    for key, (role, names) in roles.items():
        if role not in get_args(Role):
            raise settings.refusal(key, f"pretok's roles are {', '.join(get_args(Role))}.")
        mapped.update({name: role for name in names if ROLES.get(name) != role})
    return {"roles": mapped} if mapped else {}
