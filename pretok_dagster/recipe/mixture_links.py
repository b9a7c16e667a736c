"""Mixtures that name other mixtures, with `after` and `same_documents_as`."""

from collections.abc import Mapping

from pretok_dagster.core.safe_text import some_of
from pretok_dagster.recipe.fields import InvalidKey
from pretok_dagster.recipe.mixtures import Mixture

Mixtures = Mapping[str, Mixture]

INHERITED = ("sources", "weight_by", "shuffle", "seed")
"""What later steps read of a mixture, and `same_documents_as` therefore fills in."""


def links_of(mixture: Mixture) -> list[tuple[str, str]]:
    """Each as its key, and the mixture that it names."""
    links = [("after", other) for other in mixture.phases]
    return [*links, ("same_documents_as", mixture.same_documents_as)] if mixture.same_documents_as else links


def in_building_order(mixtures: Mixtures) -> list[str]:
    """As written, but each after those that it names. Raises `InvalidKey` for a circle."""
    ordered: dict[str, None] = {}

    def visit(name: str, path: list[str]) -> None:
        for key, other in () if name in ordered else links_of(mixtures[name]):
            if other in path:
                circle = " → ".join([*path[path.index(other) :], other])
                raise InvalidKey(f"a mixture cannot be made from itself: {circle}", "mixtures", name, key, other)
            visit(other, [*path, other])
        ordered[name] = None

    for name in mixtures:
        visit(name, [name])
    return list(ordered)


def original_of(mixtures: Mixtures, name: str) -> str:
    """The mixture that selected its documents, which may be itself."""
    while other := mixtures[name].same_documents_as:
        name = other
    return name


def _earlier_phases(mixtures: Mixtures, name: str) -> list[str]:
    """Those under its `after`, those under theirs, and so on. A copy stands for its original."""
    found = list(mixtures[name].phases)
    for phase in found:
        for other in mixtures[phase].phases or mixtures[original_of(mixtures, phase)].phases:
            if original_of(mixtures, other) not in {original_of(mixtures, known) for known in found}:
                found.append(other)
    return found


def with_inherited_keys(mixtures: Mixtures, name: str) -> Mixture:
    mixture, original = mixtures[name], original_of(mixtures, name)
    if original == name:
        return _curated_like(mixture, [mixtures[original_of(mixtures, phase)] for phase in mixture.phases])
    if mixture.named_versions or mixture.rows_seen:
        what = "version" if mixture.named_versions else "rows"
        raise InvalidKey(f"its documents are those of {original!r}; name the {what} there", "mixtures", name, "after")
    own, its = ({original_of(mixtures, phase) for phase in _earlier_phases(mixtures, one)} for one in (name, original))
    if own and own != its:
        phases = some_of(list(map(repr, sorted(its)))) if its else "no other mixture"
        message = f"its documents are those of {original!r}, which comes after {phases}; name the same phases, or none"
        raise InvalidKey(message, "mixtures", name, "after")
    return mixture.model_copy(update={key: getattr(mixtures[original], key) for key in INHERITED})


def _curated_like(mixture: Mixture, earlier: list[Mixture]) -> Mixture:
    """A later phase prefers what the earlier ones left, and that includes their duplicates and copies of evals."""
    inherited: dict[str, object] = {}
    if evals := list(dict.fromkeys(name for phase in earlier for name in phase.decontaminate)):
        inherited["decontaminate"] = evals
    if similarities := [phase.similarity for phase in earlier if phase.dedup == "near"]:
        inherited |= {"dedup": "near", "similarity": min(similarities)}
    elif any(phase.dedup for phase in earlier):
        inherited["dedup"] = "exact"
    written = mixture.model_fields_set | ({"similarity"} if "dedup" in mixture.model_fields_set else set())
    return mixture.model_copy(update={key: value for key, value in inherited.items() if key not in written})
