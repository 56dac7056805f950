"""What a step did to its files: whether it left its inputs alone, and whether it really wrote its outputs."""

import os
from contextlib import suppress

from glyphaudit.errors import InputError, Refused
from glyphaudit.records.files import FileRef
from glyphaudit.records.history import History
from glyphaudit.store.comparison import compare, member_path
from glyphaudit.store.folder import LedgerFolder
from glyphaudit.store.listing import list_files
from glyphaudit.store.places import within

Stamps = dict[str, tuple[int, ...]]


def stamps_of(outputs: list[str], folder: LedgerFolder) -> Stamps:
    """These can show that a file was not written. They never stand in for its digest."""
    stamps: Stamps = {}
    for pattern in outputs:
        with suppress(InputError, OSError):
            for path in list_files(pattern, folder.places.root).files:
                status = os.stat(path)
                stamps[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return stamps


def unwritten(before: Stamps, outputs: list[str], folder: LedgerFolder, inputs: list[FileRef]) -> str | None:
    """An output that is as it was before the step. Beside new files, the checkpoints that it resumed from may stay."""
    after = stamps_of(outputs, folder) if before else {}
    stale = [path for path, stamp in after.items() if before.get(path) == stamp]
    if len(stale) < len(after):
        known = {member_path(folder.places.locate(f), member) for f in inputs for member in folder.manifests.members(f)}
        stale = [path for path in stale if path not in known and after[path][0]]
    return folder.places.hint(stale[0]) if stale else None


def require_inputs_unchanged(folder: LedgerFolder, history: History, inputs: list[FileRef], outputs: list[str]) -> None:
    """Except where the step's own outputs are, as when it resumes from the checkpoint that it overwrites."""
    places = [os.path.abspath(pattern) for pattern in outputs]
    written = stamps_of(outputs, folder).keys()
    for file, difference in zip(inputs, compare(folder, history, inputs), strict=True):
        for member in (*difference.changed, *difference.missing, *difference.added):
            path = member_path(folder.places.locate(file), member)
            if path not in written and not any(within(path, place) for place in places):
                shown = member_path(folder.places.shown(file), member)
                raise Refused(f"The input {shown} changed while the step ran. Restore it.", "input-changed")
