"""What a mixture's hold-outs, `dedup`, `decontaminate` and `after` mean.

A hash decides which side a record is on, and the manual does not say which hash. So the model takes the verdict on each
record from the build, and holds it to two things: every verdict has its cause, and what stays keeps every promise.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, combinations, product

from tests.model.sources import PROMPTED, SPLITS, words_of

SURELY_ALIKE, MAYBE_ALIKE = 0.95, 0.55
"""MinHash only estimates a similarity. Between these two, either verdict is right."""


@dataclass
class Mixture:
    name: str
    options: dict
    """With what it inherits from earlier phases."""
    sources: list
    documents: list
    """Those of its sources, in the recipe's order."""
    members: list
    """Each one's name, its entry under `sources`, and its records."""
    outsiders: dict
    """Why each record that is in no member is left out."""
    earlier: list
    """All the phases before it."""
    eval_texts: list
    blocked: list
    """The records that the blocklist has matched."""
    order: dict = field(default_factory=dict)
    """From the build: the documents that each split selected, with their repeats."""
    verdicts: dict = field(default_factory=dict)
    """From the build: each document's side, or the reason why curation dropped it."""
    slices: list = field(default_factory=list)
    """From the build: which tokens of which document each row has."""

    @cached_property
    def records(self):
        """The verdict on each record of its members, in the recipe's order."""
        return {one.record: verdict for one, verdict in self.verdicts.items() if one.record not in self.outsiders}

    def on(self, *sides):
        return [one for one, verdict in self.records.items() if verdict in sides]

    @cached_property
    def trained(self):
        return {one.record for one in self.order["train"]}

    @cached_property
    def validated(self):
        """Less those that were too long for a row."""
        return {one.record for one in self.order.get("validation", ())}

    @cached_property
    def maybe_held(self):
        """The side of a dropped record does not show, so it may have been held out."""
        has_share = any(phase.options.get("validation") for phase in [self, *self.earlier])
        return {
            one for one, verdict in self.records.items() if one.split != "train" or (has_share and verdict != "train")
        }

    @property
    def is_near(self):
        return self.options.get("dedup") == "near"


@cache
def runs(words, size):
    return frozenset(words[at : at + size] for at in range(max(1, len(words) - size + 1)))


def similarity(one, other):
    return len(runs(one, 5) & runs(other, 5)) / len(runs(one, 5) | runs(other, 5))


def maybe_alike(one, other):
    """Neither a system prompt nor a shared instruction makes two records alike."""
    if one.prompt and other.prompt:
        if len(one.reply_words) < 10 and words_of(one.prompt) != words_of(other.prompt):
            return False
        if similarity(one.reply_words, other.reply_words) <= MAYBE_ALIKE:
            return False
    return similarity(one.words, other.words) > MAYBE_ALIKE


def surely_alike(one, other):
    """Beside a short reply, another system prompt or label may be the whole point."""
    is_framed_alike = (one.frame, one.fields.get("label")) == (other.frame, other.fields.get("label"))
    has_its_prompt = words_of(one.prompt) == words_of(other.prompt) and (is_framed_alike or len(one.reply_words) >= 30)
    return has_its_prompt and one.reply_words and similarity(one.reply_words, other.reply_words) >= SURELY_ALIKE


def teach_by_their_difference(one, other):
    """They differ only in labels, kept fields or further keys of a turn, or in their replies to one prompt."""
    return one.side == other.side and one.content != other.content


def share_a_prompt(one, other):
    """It ties only a preference pair, feedback or a prompt to another record."""
    return one.prompt and one.prompt == other.prompt and (one.kind in PROMPTED or other.kind in PROMPTED)


def must_share_a_side(one, other, is_near):
    return (
        one.side == other.side
        or (one.is_piece and other.is_piece and one.raw == other.raw)
        or (is_near and surely_alike(one, other))
    )


def are_one_across_phases(one, other):
    """A pair and a chat are known by their words, and the kinds that follow fine-tuning by the first prompt."""
    if "pretokenized" in (one.kind, other.kind):
        return False
    if one.prompt and (one.frame, one.prompt, one.replies) == (other.frame, other.prompt, other.replies):
        return True
    # Within a kind the system prompt is part of the prompt, as it is in one mixture.
    return share_a_prompt(one, other) and (one.kind != other.kind or one.frame == other.frame)


def wording(record):
    """Of a preference pair, the prompt with the chosen reply."""
    return record.prompt + "".join(record.spoken_replies[: 1 if record.kind == "preference" else None])


def may_share_a_side(one, other, is_near):
    return (
        one.side == other.side
        or one.words == other.words
        or wording(one) == wording(other)
        or (one.is_piece and other.is_piece and one.raw == other.raw)
        or share_a_prompt(one, other)
        or (is_near and maybe_alike(one, other))
    )


def is_contaminated(record, eval_texts):
    """It holds 13 words in a row of an eval's text, or the whole of one that has 8 to 12."""
    wanted = [(words, min(len(words), 13)) for words in map(words_of, eval_texts) if len(words) >= 8]
    return any(runs(words, size) & runs(record.words, size) for words, size in wanted)


def is_the_same_record(one, other):
    """In two builds, between which its line may have moved."""
    return (one.source, one.split, one.raw, one.fields) == (other.source, other.split, other.raw, other.fields)


def has_its_cause(mixture, record, verdict):
    """Whether the recipe gives a cause for this verdict of a record."""
    options, everyone = mixture.options, list(mixture.records)
    held_earlier = [one for phase in mixture.earlier for one in phase.maybe_held]
    trained_earlier = [one for phase in mixture.earlier for one in phase.trained]
    own_splits = {one.record.split for one in mixture.documents if one.record.source == record.source}

    def goes_first(other):
        """Held-out files go first, then what `validation` holds out, then the recipe's order."""
        theirs = 0 if other.split != "train" else 1 if other in mixture.maybe_held else 2
        ours = 0 if record.split != "train" else 2
        return other is not record and (theirs, everyone.index(other)) < (ours, everyone.index(record))

    def is_tied_to(others):
        return any(may_share_a_side(record, other, mixture.is_near) for other in others)

    def was_among(others):
        return any(is_the_same_record(record, other) for other in others)

    match verdict:
        case "train":
            return record.split == "train"
        case "validation":
            is_by_share = options.get("validation") or is_tied_to(held_earlier)
            return record.split == "validation" or (is_by_share and "validation" not in own_splits)
        case "contaminated":
            return is_contaminated(record, mixture.eval_texts)
        case "blocked":
            return mixture.is_near and any(maybe_alike(record, one) for one in mixture.blocked)
        case "duplicate":
            copies = [one for one in everyone if one.content == record.content]
            first = [one for one in copies if mixture.records[one] != "duplicate"]
            return options.get("dedup") and any(map(goes_first, first))
        case "near_duplicate":
            like = [one for one in mixture.on(*SPLITS) if maybe_alike(record, one)]
            like = [one for one in like if not teach_by_their_difference(record, one)]
            return mixture.is_near and any(map(goes_first, like))
        case "held_out":
            if any(was_among(phase.on("validation")) for phase in mixture.earlier):
                return is_tied_to(trained_earlier)
            return is_tied_to([*held_earlier, *mixture.maybe_held - {record}])
        case "trained_earlier":
            if was_among(trained_earlier):
                return is_tied_to(held_earlier)
            return is_tied_to(trained_earlier)
    return False


def check_curation(mixture):
    for document, verdict in mixture.verdicts.items():
        expected = mixture.outsiders.get(document.record) or mixture.records[document.record]
        assert verdict == expected, f"{mixture.name}: {document} is {verdict}"
    for record, verdict in mixture.records.items():
        assert has_its_cause(mixture, record, verdict), f"{mixture.name}: no cause for {verdict} of {record}"

    for record in mixture.on(*SPLITS):
        assert not is_contaminated(record, mixture.eval_texts), f"{mixture.name}: {record} holds an eval's text"
        for one in mixture.blocked if mixture.is_near else ():
            is_near_copy = surely_alike(record, one) and not teach_by_their_difference(record, one)
            assert not is_near_copy, f"{mixture.name}: {record} is a near copy of the blocked {one}"
    for one, other in combinations(mixture.on(*SPLITS), 2) if mixture.options.get("dedup") else ():
        is_near_copy = mixture.is_near and surely_alike(one, other) and not teach_by_their_difference(one, other)
        assert one.content != other.content and not is_near_copy, f"{mixture.name}: {one} and {other} both stay"

    for phase in [mixture, *mixture.earlier]:
        held = phase.on("validation") if phase is mixture else phase.validated
        opposed = product(mixture.on("train"), held), product(mixture.on("validation"), phase.trained)
        for one, other in chain(*opposed):
            leak = f"{one} is in {mixture.name}/{mixture.records[one]}, and {other} on the other side in {phase.name}"
            assert not must_share_a_side(one, other, mixture.is_near), leak
            assert phase is mixture or not are_one_across_phases(one, other), leak


def held_and_expected(mixture):
    """How many sides `validation` held out, and how many its share would. One draw has too few to judge by."""
    if mixture.earlier:
        return 0, 0
    with_files = {one.record.source for one in mixture.documents if one.record.split != "train"}
    sides = {one.side: mixture.records[one] for one in mixture.on(*SPLITS) if one.source not in with_files}
    return [*sides.values()].count("validation"), len(sides) * mixture.options.get("validation", 0)


def check_sides_are_kept(before, after):
    """A document never changes sides as the data grows. A later phase's sides follow the earlier ones instead."""
    if before.earlier:
        return
    for trained, held in (before, after), (after, before):
        for one, other in product(trained.on("train"), held.on("validation")):
            assert not is_the_same_record(one, other), f"{after.name}: {one} changed sides"
