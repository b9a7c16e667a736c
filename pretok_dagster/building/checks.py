"""What every build verifies before it publishes. Dagster shows each as an asset check."""

from pretok_dagster.core.families import Family
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import NO_PAGE, TAKE
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.store.manifest import Check

ENGINES_DIFFERED = "the engines differed on this file"
DESCRIPTIONS = {
    "ledger_balances": "In + added = out + dropped + unselected, in every unit.",
    "ids_in_vocabulary": "Every id is within the tokenizer's vocabulary.",
    "dropped_share": "No more than `max_dropped` was dropped as bad or overlong, or lost as unknown tokens.",
    "something_trained": "At least one token has a label.",
    "documents_remain": "Curation left at least one document.",
    "engine_agrees": "The fast engine gave the reference's ids wherever the two were compared.",
}


def ledger_balances(ledger: Ledger) -> Check:
    off = ", ".join(f"{amount:,} {unit}" for unit, amount in ledger.imbalances.items())
    message = f"The ledger is off by {off}. This is a fault in pretok." if off else "Every unit balances."
    return Check(name="ledger_balances", passed=not off, message=message)


def documents_remain(ledger: Ledger) -> Check:
    account = ledger.documents
    message = f"{account.out:,} of {account.taken_in:,} documents remain."
    if not account.out and account.dropped:
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in account.dropped.items())
        message = f"No document remains ({dropped}). Add data, or loosen those settings."
    return Check(name="documents_remain", passed=account.out > 0 or not account.dropped, message=message)


def ids_in_vocabulary(highest_id: int, tokenizer: Tokenizer) -> Check:
    message = f"The highest id is {highest_id:,}, in a vocabulary of {tokenizer.vocab_size:,}."
    return Check(name="ids_in_vocabulary", passed=highest_id < tokenizer.vocab_size, message=message)


def records_judged(ledger: Ledger) -> int:
    """The whole of which `max_dropped` is a share. Most of a crawl's records are no pages, and would thin it out."""
    records = ledger.records
    return records.taken_in + records.added.total() - sum(records.dropped[reason] for reason in (TAKE, *NO_PAGE))


def dropped_share(dropped: int, total: int, most: float, why: str, advice: str) -> Check:
    passed = dropped / max(1, total) <= most
    message = f"{dropped:,} of {total:,} documents ({dropped / max(1, total):.1%}) were dropped as {why}"
    message += f"; `max_dropped` is {most:g}." if passed else f", more than `max_dropped` ({most:g}).\n{advice}"
    return Check(name="dropped_share", passed=passed, message=message)


def too_much_unknown(ledger: Ledger, most: float) -> Check | None:
    """A failed `dropped_share`, if the vocabulary lacks too much of the text. A byte passed over counts as a token."""
    passed_over = ledger.notes["bytes_not_in_vocabulary"]
    unknown, total = ledger.notes["unknown_tokens"] + passed_over, ledger.tokens.taken_in + passed_over
    if unknown <= most * total:
        return None
    message = (
        f"{unknown:,} of {total:,} tokens ({unknown / total:.1%}) are unknown to the tokenizer (`<unk>`), more than "
        f"`max_dropped` ({most:g}). Their text is lost.\nName a tokenizer that knows this text, or raise `max_dropped`."
    )
    return Check(name="dropped_share", passed=False, message=message)


def something_trained(trained_tokens: int, blocking: bool, family: Family = "sequence") -> Check:
    if family == "prompt":
        return Check(
            name="something_trained",
            passed=True,
            message="The trainer writes the replies to these prompts.",
            blocking=blocking,
        )
    message = f"{trained_tokens:,} tokens are trained."
    if not trained_tokens:
        message = "No token is trained: every label is -100. Check the labels, or `train_on`."
    return Check(name="something_trained", passed=trained_tokens > 0, message=message, blocking=blocking)


def engine_agrees(refusals: list[str | None], characters_checked: int) -> Check:
    """A shard on which the engines differed was redone on the reference, so its ids are right and nothing blocks."""
    if redone := refusals.count(ENGINES_DIFFERED):
        message = f"The fast engine differed on {redone:,} of {len(refusals):,} files; the reference redid them."
    elif reasons := list(filter(None, refusals)):
        message = f"The reference ran alone on {len(reasons):,} of {len(refusals):,} files: {reasons[-1]}."
    else:
        message = f"The engines agree on the {characters_checked:,} characters that both encoded."
    return Check(name="engine_agrees", passed=not redone, message=message, blocking=False)
