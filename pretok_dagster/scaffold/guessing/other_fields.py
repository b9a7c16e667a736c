"""The fields beside a shape's own that change its source: context, reasoning, a system prompt, verdicts and splits."""

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.reading.listing.split_names import usual_split
from pretok_dagster.reading.records import as_text, find
from pretok_dagster.records.chats.flags import RECORD_FLAGS
from pretok_dagster.records.chats.shapes import ROLES
from pretok_dagster.records.field_types import as_bool
from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import Survey, is_empty
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape
from pretok_dagster.scaffold.guessing.kept_fields import keep, keep_for_rewards
from pretok_dagster.scaffold.guessing.recipe_text import flow
from pretok_dagster.scaffold.guessing.templates import printed, printed_if_filled
from pretok_dagster.scaffold.guessing.tokens import read_masks
from pretok_dagster.scaffold.guessing.turns import known_role, role_of

_TEMPLATE_FIELDS = ("documents", "controls")
"""What Granite's and Cohere's chat templates take besides the turns."""
_UNREAD_ON_A_TURN = {*names.VERDICTS, *names.OBJECTIONS} - set(RECORD_FLAGS)


def read_other_fields(survey: Survey, found: Guess) -> None:
    kind = found.options["kind"]
    if kind == "pretokenized":
        read_masks(survey, found)
    elif kind == "pile":
        found.hints.append("`pile` drops texts of up to 128 characters. A mixture can weight each `pile_set_name`.")
    elif kind == "prompt_completion":
        _read_pair(survey, found)
    elif kind == "chat":
        _read_turn_keys(survey, found)
    elif kind in FAMILY_COLUMNS:
        _read_prompted(survey, found)
    if kind in ("pretokenized", "chat", "prompt_completion", "preference"):
        _keep_good_replies(survey, found)
    if kind != "humaneval":
        _keep_training_split(survey, found)
    if kind == "prompt":
        keep_for_rewards(survey, found)


def _read_pair(survey: Survey, found: Guess) -> None:
    """A pair with a system prompt, a history or tools is a chat. A pair prints its reasoning by a template."""
    options, (prompt, answer) = found.options, found.used
    thoughts = (name for name in survey.beside(found.used, names.REASONINGS) if survey.is_reasoning(name))
    reasoning = next((name for name in thoughts if not survey.repeats(name, [answer])), None)
    _read_system_history_and_tools(survey, found)
    chat_fields = found.used[2:]
    if chat_fields and not (reasoning and chat_fields == [options.get("system")]):
        options["kind"] = "chat"
        _read_contexts(survey, found)
        if reasoning:
            found.use("reasoning", reasoning)
            found.notes.append(f"`{reasoning}` is the reasoning of the last reply.")
    elif reasoning:
        opening = printed_if_filled(survey, options.pop("system"), after="\n\n") if chat_fields else ""
        _read_contexts(survey, found, opening, "\n\n", always=True)
        has_tags = any("</think>" in str(text) for text in survey.values[reasoning])
        thought = printed_if_filled(survey, reasoning, *(("", "\n") if has_tags else ("<think>\n", "\n</think>\n")))
        found.use_template("completion", thought + printed(survey, answer), [reasoning])
        found.notes.append(f"`{reasoning}` is trained before the answer, between <think> and </think>.")
    else:
        _read_contexts(survey, found, ending="\n\n")
        if "prompt" in found.options and prompt.isidentifier():
            found.hints.append(
                f'Nothing is put between the halves. In place of `prompt`: prompt_template: "{{{{ {prompt} }}}}\\n"'
            )
        found.hints.append("With `kind: chat`, the pairs are written as turns by the tokenizer's chat template.")


def _read_prompted(survey: Survey, found: Guess) -> None:
    """Text stays as it is only in TRL's own shape. Under other names it is a user's words, as Alpaca's are."""
    prompt, own_fields = found.options.get("prompt"), len(found.used)
    _hint_at_fine_tuning(survey, found)
    _read_turn_keys(survey, found)
    if prompt and survey.holds[prompt] == "text":
        _read_contexts(survey, found)
        if prompt != "prompt" or found.used[own_fields:]:
            found.options["as_chat"] = True
    if found.options["kind"] == "preference" and survey.holds.get("margin") == "number":
        keep(survey, found, ["margin"])


def _hint_at_fine_tuning(survey: Survey, found: Guess) -> None:
    options = found.options
    kind = "chat" if any(map(survey.turns, found.used)) else "prompt_completion"
    if label := options.get("label"):
        good = {"kind": kind, "where": {label: _spellings_of_true(survey, label)}}
        good |= {"train_on": "last"} if "messages" in options else {}
        found.hints.append(f"To fine-tune on the good replies alone, put {flow(good)} in place of `kind` and `label`.")
    elif (chosen := options.get("chosen")) and (options["prompt"] or kind == "chat"):
        keys = {"completion": chosen} if options["prompt"] else {"messages": chosen, "train_on": "last"}
        alone = flow({"kind": kind, **keys})
        found.hints.append(f"To fine-tune on the chosen replies alone, put {alone} in place of the pair's keys.")


def _read_contexts(survey: Survey, found: Guess, opening: str = "", ending: str = "", always: bool = False) -> None:
    """The fields that the answer may rest on go after the prompt, unless one of the two already holds the other."""
    prompt = found.options["prompt"]
    contexts: list[str] = []
    for name in survey.beside(found.used, (*names.PROMPTS, *names.CONTEXTS)):
        if survey.is_filled(name) and names.last_step(name) != "input":
            is_needed = not (survey.repeats(name, [prompt, *contexts]) or survey.is_layout_of(name, prompt))
        else:
            is_needed = survey.may_be_filled(name) or names.last_step(name) == "input"
        if is_needed:
            contexts.append(name)
    if contexts or always:
        after = "".join(printed_if_filled(survey, name, before="\n\n") for name in contexts)
        found.use_template("prompt", opening + printed(survey, prompt) + after + ending, contexts)


def _read_turn_keys(survey: Survey, found: Guess) -> None:
    turns = [turn for name in found.used for chat in survey.turns(name) for turn in chat]
    roles = dict.fromkeys(map(role_of, turns))
    if mapped := {role: known_role(role) for role in roles if role not in ROLES and known_role(role)}:
        found.options["roles"] = mapped
    if marks := sorted({key for turn in turns for key in _UNREAD_ON_A_TURN.intersection(turn)}):
        raise UnknownShape(f"Some turns are marked with {names.listed(marks)}. pretok reads `weight: 0` there.")
    _read_system_history_and_tools(survey, found)
    if variables := list(filter(survey.is_filled, _TEMPLATE_FIELDS)):
        found.options["template_fields"] = variables
        found.used += variables


def _read_system_history_and_tools(survey: Survey, found: Guess) -> None:
    systems = filter(survey.may_be_filled, survey.beside(found.used, names.SYSTEMS))
    if system := max(systems, key=survey.is_filled, default=None):
        found.use("system", system)
    for name in survey.beside(found.used, ("history",)):
        # A table's cell holds the pairs as JSON. Other text is a patient's history, say.
        written = {str(value) for value in survey.values[name]} - {"", "[]"}
        if all(text.startswith("[") for text in written) and (written or not survey.is_whole):
            found.use("history", name)
    for name in filter(survey.is_filled, survey.beside(found.used, names.TOOLS)):
        if name in names.TOOLS:
            found.used.append(name)
        else:
            found.use("tools", name)


def _keep_good_replies(survey: Survey, found: Guess) -> None:
    for name in filter(survey.is_filled, survey.beside(found.used, names.VERDICTS)):
        said = {as_bool(value) for value in survey.values[name] if not is_empty(value)}
        if None in said:
            raise UnknownShape(
                f"`{name}` may say which replies are good, but it is not just true or false. Name the values to keep "
                "with `where`, or remove that key to keep all.",
                {**found.options, "where": {name: ["VALUE"]}},
            )
        # A record that was not judged is as good as one of a file with no labels.
        written = [find(record, name, None) for record in survey.records]
        unjudged = list(dict.fromkeys(as_text(value) for value in written if is_empty(value)))
        if True not in said and not unjudged:
            raise UnknownShape(f"`{name}` marks every reply as a bad one, so there is nothing to train on.")
        good = _spellings_of_true(survey, name)
        found.use_where(name, [*good, *unjudged])
        which = f"`{name}: {as_text(good[0])}`" + (f", or no `{name}`," if unjudged else "")
        found.notes.append(f"Only the records with {which} are kept.")
        if names.last_step(name) in names.LABELS and "messages" in found.options:
            found.options["train_on"] = "last"
            found.notes.append("Only the last reply of each chat was judged, so only that one is trained.")


def _spellings_of_true(survey: Survey, name: str) -> list[str | bool]:
    """As `where` compares them."""
    texts = sorted({str(as_text(value)) for value in survey.values[name] if as_bool(value)})
    return [True if text == "true" else text for text in texts] or [True]


def _keep_training_split(survey: Survey, found: Guess) -> None:
    """Some files hold every split, and name each record's in a field."""
    if survey.holds.get(names.SPLIT) != "text":
        return
    said = sorted(set(map(str, survey.values[names.SPLIT])))
    kept = [split for split in said if usual_split(split) == "train"]
    if kept and kept != said:
        unnamed = [None] if len(survey.values[names.SPLIT]) < len(survey.records) else []
        found.use_where(names.SPLIT, [*kept, *unnamed])
        found.notes.append(f"Records whose `{names.SPLIT}` is a held-out one are left out.")
