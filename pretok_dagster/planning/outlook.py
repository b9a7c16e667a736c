"""The plan as the sensor needs it: less what waits for its first files, and with a digest of what it rests on."""

from pretok_dagster.building.inventory import hashed_signatures, settled_files
from pretok_dagster.building.marks import blocking_of
from pretok_dagster.building.settling import Settled, is_settled
from pretok_dagster.building.transforming import program_key
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import PretokError, RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import some_of
from pretok_dagster.planning.plan import Intent, glance
from pretok_dagster.reading.faults import NoFiles
from pretok_dagster.steps.attribute import AttributeStep
from pretok_dagster.steps.step import Step

_BATCH_GAP_SECONDS = 60


class Outlook:
    """`intents` is empty if there is no source to build. `digest` changes with anything that may mend a failed run."""

    def __init__(self, workspace: Workspace, steps: dict[str, Step]) -> None:
        self._workspace = workspace
        intents = glance(workspace, steps)
        listings = [intent for intent in intents.values() if intent.step.kind == "raw"]
        self._files = {
            intent.step.subject: settled_files(workspace, intent.step.subject)
            for intent in listings
            if not intent.fault
        }
        self._waiting = [intent.step for intent in listings if self._waits_for_files(intent, steps)]
        held = _with_descendants(self._waiting, steps) if len(self._waiting) < len(listings) else steps.keys()
        self.intents = {name: intent for name, intent in intents.items() if name not in held}
        inputs = {name: self._outside_inputs(intent) for name, intent in self.intents.items()}
        self.digest = key_of([workspace.recipe.model_dump_json(), self._locked(), inputs])[:16]

    def is_batch_arriving(self) -> bool:
        """Whether a file that has yet to settle came right after one that has. One that only keeps growing did not."""
        sources, seconds = self._files.values(), self._workspace.settle
        settled = (file for files in sources for file in files.ready if is_settled(file, seconds))
        newest, gap = max((file.changed_at for file in settled), default=0), min(seconds, _BATCH_GAP_SECONDS)
        return any(file.changed_at - newest < gap for files in sources for file in files.changing)

    def what_waits(self) -> str:
        if changing := [file.name for files in self._files.values() for file in files.changing]:
            return f"Still changing: {some_of(changing)}."
        return f"Waiting for files of {some_of([step.subject for step in self._waiting])}." if self._waiting else ""

    def _waits_for_files(self, listing: Intent, steps: dict[str, Step]) -> bool:
        """A source with no files may wait only while that leaves nothing outdated. Otherwise a run must fail."""
        if not listing.fault:
            return not self._files[listing.step.subject].taken
        return isinstance(listing.fault, NoFiles) and not any(
            self._workspace.versions(name).current_name() for name in _with_descendants([listing.step], steps)
        )

    def _locked(self) -> object:
        try:
            blocking = blocking_of(self._workspace)
            return [self._workspace.lock.read(), blocking.blocklist.key] if blocking else self._workspace.lock.read()
        except RecipeError as fault:
            return _said(fault)

    def _outside_inputs(self, intent: Intent) -> object:
        step = intent.step
        if intent.fault:
            return _said(intent.fault)
        if step.kind == "raw":
            return self._signatures(step.subject, self._files[step.subject])
        if isinstance(step, AttributeStep) and step.options.files:
            return None  # Its settings would hash the side files, which have a listing of their own.
        try:
            program = step.program(self._workspace)
            return program_key(self._workspace, step.name, program) if program else step.settings(self._workspace)
        except PretokError as fault:
            return _said(fault)

    def _signatures(self, source: str, files: Settled) -> list[tuple[str, str]]:
        """A run keeps a file that is being rewritten as it was, so that is no news until it settles."""
        hashed = hashed_signatures(self._workspace, source)
        kept = [entry.name for entry in files.standing] + [file.name for file in files.changing]
        taken = {name: hashed[name] for name in kept if name in hashed}
        return sorted((taken | {file.name: file.signature for file in files.ready}).items())


def _said(fault: PretokError) -> str:
    """A server's words may differ each time."""
    return str(fault) if isinstance(fault, RecipeError) else type(fault).__name__


def _with_descendants(some: list[Step], steps: dict[str, Step]) -> set[str]:
    names = {step.name for step in some}
    for step in steps.values():
        if not names.isdisjoint(step.needs):
            names.add(step.name)
    return names
