"""What a mixture's lengths, weights, budget, repeats and layout mean.

A seed decides which documents fill a share, and their order. The model takes both from the build, and checks them.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf
from operator import attrgetter

from tests.model.sources import REPLY_COLUMNS, SPLITS, UNTRAINED, cut

ROUNDING = 1e-6


def longest_sequence(document):
    """A trainer makes one sequence of a prompt with each reply."""
    replies = [len(document.columns.get(name, ())) for name in REPLY_COLUMNS]
    return document.tokens - sum(replies) + max(replies)


def fitted(document, options):
    """The document as the mixture lays it out, or the reason why it does not fit."""
    limit = options.get("sequence_len", inf)
    if longest_sequence(document) <= limit or document.is_splittable or options.get("layout") == "concat":
        return document
    return cut(document, limit) if options.get("overlong") == "truncate" else "overlong"


def fates(mixture):
    """Each document's split, or the reason why it is in none."""
    found, trained = {}, set(mixture.order["train"])
    for document, verdict in mixture.verdicts.items():
        if verdict not in SPLITS:
            found[document] = verdict
        elif isinstance(reason := fitted(document, mixture.options), str):
            found[document] = reason
        else:
            found[document] = verdict if verdict != "train" or document in trained else "unselected"
    return found


@dataclass
class Member:
    """The amounts are in the unit of `weight_by`, and by document of those that `train` may take."""

    name: str
    weight: float
    max_repeats: float
    amounts: dict
    tokens: dict
    earlier_uses: dict
    uses: Counter

    @property
    def taken(self):
        return sum(amount * self.uses[one] for one, amount in self.amounts.items())

    def left(self, passes, amounts=None):
        """What earlier phases have left of so many passes."""
        amounts = amounts or self.amounts
        return sum(amount * max(0, passes - self.earlier_uses[one]) for one, amount in amounts.items())


def earlier_uses(mixture, document):
    """A document is known by its content, so an exact copy of a used one counts as used."""
    known_by = attrgetter("record.content", "sibling")
    trained = (phase.order["train"] for phase in mixture.earlier)
    uses = (Counter(one for one in order if known_by(one) == known_by(document)) for order in trained)
    return sum(max(counts.values(), default=0) for counts in uses)


def members_of(mixture):
    options, uses = mixture.options, Counter(mixture.order["train"])
    unit = options.get("weight_by", "tokens")
    available = [one for one, fate in fates(mixture).items() if fate in ("train", "unselected")]
    for name, entry, records in mixture.members:
        pool = {one: fitted(one, options) for one in available if one.record in records}
        amounts = {one: 1 if unit == "documents" else getattr(fit, unit) for one, fit in pool.items()}
        size = sum(amounts.values()) ** (1 / options.get("temperature", 1))
        weight = options["sources"][entry] if isinstance(options["sources"], dict) else size
        most = options.get("max_repeats", {})
        most = most.get(name.partition(":")[0], inf if "until" in options else 1) if isinstance(most, dict) else most
        tokens = {one: fit.tokens for one, fit in pool.items()}
        yield Member(name, weight, most, amounts, tokens, {one: earlier_uses(mixture, one) for one in pool}, uses)


def has_shares(options):
    return isinstance(options["sources"], dict) or "temperature" in options


def is_short(mixture):
    """Whether the data cannot give what the recipe asks, so that the build must stop."""
    options, members = mixture.options, list(members_of(mixture))
    budget = options.get("token_budget", 0)
    left = {one.name: one.left(min(one.max_repeats, 1000)) for one in members}
    # A budget takes whole documents, so each member may fall short by its longest.
    sure = budget - sum(max(one.tokens.values(), default=0) for one in members)
    if not budget:
        sure = (min if has_shares(options) else sum)([one.left(1, one.tokens) for one in members if one.weight] or [0])
    if sure < (options["sequence_len"] if options.get("layout") == "concat" else 1 if budget else 0):
        return True
    if not has_shares(options) or "when_short" in options:
        return sum(one.left(one.max_repeats, one.tokens) for one in members) < max(budget, 1)
    members = [one for one in members if one.weight]
    if not members or not all(left[one.name] for one in members):
        return True
    if "until" in options:
        return not any(one.left(1) for one in members)
    tokens_for_each_share = sum(one.weight * sum(one.tokens.values()) / sum(one.amounts.values()) for one in members)
    return any(budget * one.weight / tokens_for_each_share > left[one.name] + ROUNDING for one in members)


def check_selection(mixture):
    options, name = mixture.options, mixture.name
    for split, order in mixture.order.items():
        assert set(order) == {one for one, fate in fates(mixture).items() if fate == split}, f"{name}: {split}"
    assert len(mixture.order["validation"]) == len(set(mixture.order["validation"]))
    if not options.get("shuffle", True):
        for order in mixture.order.values():
            firsts = [mixture.documents.index(one) for one in dict.fromkeys(order)]
            assert firsts == sorted(firsts), f"{name}: the order is not that of the files"

    members, budget = list(members_of(mixture)), options.get("token_budget")
    for member in members:
        passes = {one: member.earlier_uses[one] + member.uses[one] for one in member.amounts}
        most = max((count for one, count in passes.items() if member.uses[one]), default=0)
        assert most <= member.max_repeats, f"{name}: {member.name} has too many passes"
        if budget or has_shares(options):
            assert most <= min(passes.values(), default=0) + 1, f"{name}: {member.name} repeats while some are unused"
        else:
            once = {one: int(member.earlier_uses[one] < member.max_repeats) for one in member.amounts}
            assert {one: member.uses[one] for one in member.amounts} == once, f"{name}: a list takes each once"
        if "until" in options and member.weight:
            assert all(passes.values()), f"{name}: {member.name} is not exhausted"
    if budget:
        tokens = sum(fitted(one, options).tokens for one in mixture.order["train"])
        slack = sum(max(one.tokens.values(), default=0) for one in members)
        assert tokens <= budget, f"{name}: {tokens} tokens are over the budget"
        if options.get("weight_by", "tokens") == "tokens":
            assert tokens > budget - slack, f"{name}: {tokens} tokens do not fill the budget"
    if has_shares(options):
        check_shares(mixture, members)


def check_shares(mixture, members):
    """Each member has its share of one whole, or less than one document short of it."""
    options = mixture.options
    assert not any(one.taken for one in members if not one.weight)
    members, budget = [one for one in members if one.weight and one.amounts], options.get("token_budget")
    while "when_short" in options and members:
        share = budget / sum(one.weight for one in members)
        if not (short := [one for one in members if one.left(one.max_repeats) < one.weight * share]):
            break
        assert all(one.taken == one.left(one.max_repeats) for one in short), f"{mixture.name}: a short member has more"
        members, budget = [one for one in members if one not in short], budget - sum(one.taken for one in short)
    least = max(one.taken / one.weight for one in members)
    most = min((one.taken + max(one.amounts.values())) / one.weight for one in members)
    if "until" in options:
        whole = max(one.left(1) / one.weight for one in members)
    elif budget is None:
        whole = min(one.left(one.max_repeats if mixture.earlier else 1) / one.weight for one in members)
    elif options.get("weight_by", "tokens") == "tokens":
        whole = budget / sum(one.weight for one in members)
    else:
        whole = least
    taken = {one.name: one.taken for one in members}
    assert least - ROUNDING <= whole <= most + ROUNDING, f"{mixture.name}: {taken} are not the shares of {whole}"


def remainder(mixture):
    """What comes after the last full rows of `concat`. A document counts if none of it is in a row."""
    left = Counter()
    for order in mixture.order.values() if mixture.options.get("layout") == "concat" else ():
        tokens = sum(one.tokens for one in order) % mixture.options["sequence_len"]
        left.update(
            tokens=tokens, documents=sum(end <= tokens for end in accumulate(one.tokens for one in order[::-1]))
        )
    return left


def slices(values, size):
    return [values[at : at + size] for at in range(0, len(values), size)]


def check_rows(rows, documents, options, pad_id):
    """The rows of a split hold its fitted documents, as the layout says."""
    layout, size = options.get("layout", "unpadded"), options.get("sequence_len", 10**9)
    if documents and "prompt_ids" in documents[0].columns:
        assert rows == [one.columns for one in documents]
        return
    tokens = [list(zip(one.columns["input_ids"], one.columns["labels"], strict=True)) for one in documents]
    if layout == "concat":
        pieces = [one for one in slices([token for one in tokens for token in one], size) if len(one) == size]
    else:
        pieces = [piece for one in tokens for piece in slices(one, size)]
    found = []
    for row in rows:
        whole, length = list(zip(row["input_ids"], row["labels"], strict=True)), sum(row["attention_mask"])
        padding = size - length if layout == "padded" else 0
        assert length <= size and whole[length:] == [(pad_id, UNTRAINED)] * padding
        assert row.get("attention_mask") == [1] * length + [0] * padding
        ends = list(accumulate(row["seq_lengths"], initial=0)) if layout == "packed" else [0, length]
        assert ends[-1] == length
        found += [whole[start:end] for start, end in pairwise(ends)]
    if layout == "packed":
        pieces = [[(piece[0][0], UNTRAINED), *piece[1:]] for piece in pieces]
    if layout != "concat" and options.get("shuffle", True):
        found, pieces = sorted(found), sorted(pieces)
    assert found == pieces
