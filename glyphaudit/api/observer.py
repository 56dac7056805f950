"""Everything that is observed of a running step: its time, cost, software and file opens."""

import os
from collections.abc import Callable, Mapping

from glyphaudit.api.environment import Meter, git_state, software_of
from glyphaudit.api.hook import glyphaudit_watch
from glyphaudit.api.watching import Watcher
from glyphaudit.api.workspace import Workspace
from glyphaudit.records.files import FileRef
from glyphaudit.records.history import History
from glyphaudit.records.provenance import Cost, Opening, Software
from glyphaudit.store.writer import now


class Observer:
    def __init__(
        self,
        workspace: Workspace,
        history: History,
        inputs: Mapping[str, FileRef],
        outputs: list[str],
        block_test: bool,
        on_read: Callable[[Opening], object],
    ) -> None:
        self._git = git_state(workspace.folder.places.root)
        self.watcher = Watcher(workspace, history, inputs, outputs, block_test, on_read)
        self.started, self._meter = now(), Meter()
        self.cost: Cost | None = None
        self._exported: dict[str, str] = {}

    def watch_this_process(self) -> None:
        """And, through the environment, the workers that it spawns."""
        self._exported = self.watcher.variables
        os.environ.update(self.watcher.environment())
        self.watcher.watch_this_process()

    def close(self) -> Watcher:
        if self.cost is None:
            self.cost = self._meter.cost()
            glyphaudit_watch.stop(self.watcher.folder)
            for name, ours in self._exported.items():  # ours alone: steps may overlap, and the user may have added some
                entries = os.environ.pop(name, "").split(os.pathsep)
                if ours in entries:
                    entries.remove(ours)
                if any(entries):
                    os.environ[name] = os.pathsep.join(entries)
            self.watcher.close()
        return self.watcher

    def software(self) -> Software:
        return software_of(self.watcher.interpreter, self._git)
