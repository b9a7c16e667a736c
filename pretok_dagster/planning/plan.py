"""What a build would do, and why: the one answer behind `pretok plan`, the UI's flags and the sensor.

Planning runs none of the user's code, and writes nothing to the store.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pretok_dagster.building.inventory import hashed_signatures, too_costly_to_hash
from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import PretokError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.planning.changes import changes
from pretok_dagster.steps.attribute import AttributeStep
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.steps.mixture import MixtureStep
from pretok_dagster.steps.phases import PhaseStep
from pretok_dagster.steps.raw import RawStep
from pretok_dagster.steps.records import RecordsStep
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import entries_of
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.versions import TOKENIZER

Action = Literal["keep", "restore", "build", "stop", "unknown"]


@dataclass(frozen=True)
class Intent:
    """`action` is `keep` for the current version, `restore` for an earlier one that fits again, or `build`.

    A glance also has `stop`, with its `fault`, and `unknown`, where only reading the files could tell.
    `manifest` is what the step would pass on, where that is known.
    """

    step: Step
    action: Action
    reasons: list[str]
    manifest: Manifest | None = None
    fault: PretokError | None = None
    to_tokenize: list[Entry] = field(default_factory=list)
    to_transform: list[Entry] = field(default_factory=list)
    to_read: list[Entry] = field(default_factory=list)

    @property
    def is_due(self) -> bool:
        return self.action not in ("keep", "unknown")


def plan(workspace: Workspace, names: Sequence[str] = ()) -> Iterator[Intent]:
    """Reads changed files to hash them, and raises the first fault that a build would meet.

    What changed among a source's files is told with the source. Its listing is told only if nothing else changes.
    """
    intents: dict[str, Intent] = {}
    manifests: dict[str, Manifest] = {}
    tokenized: set[str] = set()
    told: set[str] = set()
    for name, step in steps_of(workspace.recipe, names).items():
        intents[name] = intent = _judge(workspace, step, intents, manifests)
        if intent.action == "build":
            manifests[name] = step.planned(workspace, manifests)
            if isinstance(step, RecordsStep):
                intent = replace(intent, to_transform=step.to_transform(workspace, manifests))
            elif isinstance(step, AttributeStep):
                intent = replace(intent, to_read=[file.entry for file in step.to_read(workspace, manifests)])
            elif isinstance(step, SourceStep):
                intent = replace(intent, to_tokenize=_to_tokenize(workspace, step, manifests, tokenized))
        elif intent.manifest:
            manifests[name] = intent.manifest
        if isinstance(step, SourceStep) and not intent.is_due and (raw := raw_name(step.subject)) not in told:
            told.add(raw)
            yield from [intents[raw]] if intents[raw].is_due else []
        if step.kind != "raw":
            yield intent


def glance(workspace: Workspace, steps: dict[str, Step]) -> dict[str, Intent]:
    """The plan for each of `steps`, cheap enough to ask every few seconds. A fault stops only its own step.

    It does not work out what new versions will hold, so it loads no tokenizer. It takes a large or remote file that
    was written to as changed, where `plan` would hash it. Unless a build asks, it looks for no lost files in a remote
    store, which would take a request for each shard.
    """
    intents: dict[str, Intent] = {}
    manifests: dict[str, Manifest] = {}
    for name, step in steps.items():
        try:
            is_trusted = not (workspace.store.root.is_local or workspace.may_write)
            if is_trusted and (current := workspace.versions(name).current()):
                workspace.found_whole.add(current.path)
            inputs = {**_named_phases(workspace, step), **manifests}
            unforeseen = [intents[need] for need in step.needs if need not in inputs]
            if due := [f"{need.step.name!r} is out of date" for need in unforeseen if need.is_due]:
                intent = Intent(step, "build", due)
            elif unforeseen:
                intent = Intent(step, "unknown", [])
            else:
                intent = _of_unread_files(workspace, step) or _judge(workspace, step, intents, inputs)
        except PretokError as fault:
            intent = Intent(step, "stop", [printable(str(fault))], fault=fault)
        intents[name] = intent
        if intent.manifest:
            manifests[name] = intent.manifest
    return intents


def _judge(workspace: Workspace, step: Step, earlier: dict[str, Intent], manifests: Inputs) -> Intent:
    current, key = workspace.versions(step.name).current(), step.key(workspace, manifests)
    found = step.reusable(workspace, key)
    if found and current and found.version == current.version:
        return Intent(step, "keep", [], found)
    if current is None:
        reasons = ["it has not been built"]
    elif current.key == key:
        reasons = step.missing_files(workspace, current)[:3] or ["`pretok verify` found it damaged"]
        return Intent(step, "restore" if found else "build", reasons, found or current)
    else:
        files = step.files_to_compare(workspace, current) if isinstance(step, RawStep) else None
        basis = (found or step.planned(workspace, manifests)).basis if step.needs else step.basis(workspace, {})
        listing = earlier.get(raw_name(step.subject))
        reasons = changes(current, basis, files, listing.reasons if listing else ()) or ["its options changed"]
        for phase, _ in step.later_phases if isinstance(step, MixtureStep) else ():
            reasons.append(f"{phase!r} comes after it, so the build asks for a version if its documents change")
    return Intent(step, "restore" if found else "build", reasons, found)


def _named_phases(workspace: Workspace, step: Step) -> dict[str, Manifest]:
    """Where `after` names a version, the step takes that one, so any version may stand for the coming one."""
    names = step.options.named_versions if isinstance(step, PhaseStep) else {}
    return {name: current for name in names if (current := workspace.versions(name).current())}


def _of_unread_files(workspace: Workspace, step: Step) -> Intent | None:
    if step.kind != "raw" or not (unread := too_costly_to_hash(workspace, step.subject)):
        return None
    # A server that gives no ETag or date leaves a file's signature empty, whatever becomes of the file.
    hashed = hashed_signatures(workspace, step.subject)
    if names := [file.name for file in unread if hashed.get(file.name) != file.signature]:
        return Intent(step, "build", [printable(f"new or rewritten: {some_of(names)}")])
    return Intent(step, "unknown", [])


def _to_tokenize(workspace: Workspace, step: Step, manifests: Inputs, tokenized: set[str]) -> list[Entry]:
    """Adds their keys to `tokenized`, since identical files share a shard."""
    inputs = step.own(manifests)
    sharder, entries = Sharder(workspace, step.subject, inputs[TOKENIZER]), entries_of(inputs[raw_name(step.subject)])
    tokenized.update(sharder.existing(entries))
    missing = {key: entry for entry in entries if (key := sharder.key(entry)) not in tokenized}
    tokenized.update(missing)
    return list(missing.values())
