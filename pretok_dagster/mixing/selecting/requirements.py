"""What a mixture's documents must be like for it to be built, and what is worth a warning."""

from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import DOCUMENTS_TRUNCATED, EQUAL_SIDES, OVERLONG, TRAINED_EARLIER, TRUNCATED
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.core.schema import TRAIN, VALIDATION
from pretok_dagster.mixing.rows.plan import PlanStretch
from pretok_dagster.mixing.selecting.candidates import CandidateCounts
from pretok_dagster.mixing.shuffling.order import Order
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.manifest import Check

Orders = Mapping[str, Order]
Plans = Mapping[str, list[PlanStretch]]


def require_groups(mixture: Mixture, on_offer: CandidateCounts) -> None:
    for member, lengths in zip(mixture.members, on_offer.lengths, strict=True):
        if member.group is not None and not lengths.any():
            known = on_offer.groups.get(member.whole)
            advice = suggest(member.group, known) if known else "It has no groups; check its `group_by`."
            raise DataError(printable(f"{member.whole!r} has no document of group {member.group!r}. {advice}"))


def require_none_overlong(mixture: Mixture, on_offer: CandidateCounts) -> None:
    if mixture.overlong == "fail" and on_offer.examples:
        first = on_offer.examples[0]
        raise DataError(
            f"{printable(first.place)}: the document has {first.length:,} tokens, more than `sequence_len` "
            f"({mixture.sequence_len:,}); {on_offer.overlong.sum():,} in all are too long.\n"
            "Raise `sequence_len`, or set `overlong` to `drop` or `truncate`."
        )


def dropped_share(
    mixture: Mixture, on_offer: CandidateCounts, splits: Sequence[str], fim_sources: Container[str] = ()
) -> Check:
    """For each member and split on its own, as a large one would hide what a small one loses."""
    names, most = list(mixture.sources), mixture.max_dropped
    shares = on_offer.overlong / np.maximum(1, on_offer.measured)

    def loss(split: int, member: int) -> str:
        where = f" in `{splits[split]}`" if split else ""
        return (
            f"{on_offer.overlong[split, member]:,} of {on_offer.measured[split, member]:,} documents "
            f"({shares[split, member]:.1%}) of {names[member]!r}{where} were dropped as {OVERLONG}"
        )

    if not len(failing := np.argwhere(shares > most)):
        worst = divmod(int(shares.argmax()), len(names))
        found = loss(*worst) if shares.any() else f"No document was dropped as {OVERLONG}"
        return Check(name="dropped_share", passed=True, message=printable(f"{found}; `max_dropped` is {most:g}."))
    lines = []
    for split, member in failing.tolist():
        lines.append(f"{loss(split, member)}, more than `max_dropped` ({most:g}).")
        lines += [f"  {one.place}: {one.length:,} tokens" for one in on_offer.examples if one[:2] == (split, member)]
    remedy = "" if mixture.overlong == "truncate" else ", set `overlong: truncate`,"
    lines.append(f"Raise `sequence_len`{remedy} or raise `max_dropped`.")
    if any(mixture.members[member].source in fim_sources for _, member in failing):
        lines.append(f"An example of `fim` is never split. With `span: {mixture.sequence_len}` there, each one fits.")
    return Check(name="dropped_share", passed=False, message=printable("\n".join(lines)))


def require_rows(orders: Orders, plans: Plans, ledger: Ledger, has_train: bool) -> None:
    if plans and (TRAIN in plans or not has_train):
        return
    if TRAIN in orders:
        tokens = orders[TRAIN].tokens
        raise DataError(f"its {tokens:,} tokens fill no row. Lower `sequence_len`, or use another `layout`.")
    counts = {**ledger.documents.dropped, "unselected": ledger.documents.unselected}
    counts["in held-out splits"] = sum(order.documents for order in orders.values())
    fell = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    raise DataError(f"no documents are left for `train` ({fell}). Add data, or loosen those settings.")


def warnings(
    mixture: Mixture, on_offer: CandidateCounts, in_train: np.ndarray, orders: Orders, plans: Plans
) -> Iterator[str]:
    """`in_train` has each member's documents in the rows of `train`."""
    for member, documents, offered in zip(mixture.members, in_train, on_offer.in_train_files, strict=True):
        if offered and not documents and member.weight != 0 and TRAIN in plans:
            yield f"no document of {member.name!r} is in `train`."
    for split in orders:
        if split not in plans:
            yield f"the split `{split}` has too few tokens to fill a row, and is left out."
    if mixture.validation and VALIDATION not in orders:
        yield f"no document fell into the `validation` share of {mixture.validation:g}."
    if on_offer.has_untrained_tokens and not {"labels", "prefix_cutoff", "prompt_ids"} & {*mixture.columns}:
        yield "`columns` has no `labels`, so a trainer will learn the prompts too. Add it, or set `train_on: all`."
    if trained := on_offer.ledger.documents.dropped[TRAINED_EARLIER]:
        yield f"dropped {counted(trained, 'held-out document')} that an earlier phase trained on."
    if overlong := on_offer.ledger.documents.dropped[OVERLONG]:
        yield f"dropped {counted(overlong, 'document')} as too long for `sequence_len`."
    if equal := on_offer.ledger.documents.dropped[EQUAL_SIDES]:
        yield f"dropped {counted(equal, 'pair')} whose replies are the same once they are cut to `sequence_len`."
    if cut := on_offer.ledger.notes[DOCUMENTS_TRUNCATED]:
        lost = on_offer.ledger.tokens.dropped[TRUNCATED]
        yield f"`sequence_len` cut {counted(lost, 'token')} off {counted(cut, 'document')}."
