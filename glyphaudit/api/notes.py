"""Records that only say something: notes, and the retirement of files."""

from glyphaudit.api.fields import text_of
from glyphaudit.api.workspace import Workspace
from glyphaudit.errors import InputError, Refused
from glyphaudit.records.kinds import Generate, Note, Retire, Start, Train
from glyphaudit.records.lineage import files_under_test
from glyphaudit.records.record import Record
from glyphaudit.store.comparison import recorded_paths, written_paths
from glyphaudit.store.listing import PathLike
from glyphaudit.store.places import within


def record_note(workspace: Workspace, text: str, *, explains: str | None = None) -> Record[Note]:
    """`explains` names a step that opened a test file, or the note in which the watch said so."""
    if not (said := text_of(text)):
        raise InputError("A note needs some text.")
    with workspace.writing() as history:
        step = None
        if explains:
            named = history.find(explains, Start, Train, Generate, Note)
            body = named.body
            step = named.id if isinstance(body, Start) else body.step if isinstance(body, Note) else None
            step = body.run.start if isinstance(body, Train | Generate) else step
            if not step:
                raise InputError(f"{named} was not watched, so it has no opening of a test file to explain.")
        return workspace.writer.append(Note(text=said, step=step))


def retire(workspace: Workspace, path: PathLike, *, reason: str | None = None) -> Record[Retire]:
    """Say that the recorded files at or under `path` are no longer kept."""
    folder = workspace.folder
    hint = folder.places.hint(path)
    place = folder.places.original(hint)
    with workspace.writing() as history:
        if not any(within(place, known) or within(known, place) for known, _ in written_paths(folder, history)):
            raise InputError(f"{path} is in no record, so there is nothing to retire. Check the path.")
        for file in files_under_test(history, history):
            if any(within(needed, place) for needed in recorded_paths(folder, file)):
                raise Refused(f"{folder.places.shown(file)} cannot be retired: a test result rests on it.", "needed")
        return workspace.writer.append(Retire(path=hint, reason=text_of(reason)))
