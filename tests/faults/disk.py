"""A disk that announces each operation under one folder before doing it, so that a test can fail it or look around."""

import builtins
import fcntl
import io
import os
import re
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

TEMPORARY = ".glyphaudit-tmp-"
TAKING_ROOM = {"create", "write", "fsync", "mkdir", "replace"}
CHANGING = TAKING_ROOM | {"unlink", "rmdir", "flock"}
_open = io.open


@dataclass(frozen=True)
class Operation:
    name: str
    path: str
    source: str | None  # of a rename
    stack: tuple  # the lines of glyphaudit that led here

    def __str__(self):
        return f"{self.name} {self.path} from {self.stack[:4]}"


class Disk:
    def __init__(self, root, before):
        self.root, self.before, self.paths, self.busy = f"{root}/", before, {}, False

    @contextmanager
    def plugged_in(self):
        with ExitStack() as patches:
            for name in ("stat", "lstat", "listdir", "scandir", "mkdir", "rmdir", "unlink", "read", "write"):
                patches.enter_context(mock.patch.object(os, name, self._announcing(name, getattr(os, name))))
            for owner, name, replacement in (
                (os, "fsync", lambda descriptor: self.announce("fsync", descriptor)),  # nothing here needs a real one
                (os, "open", self._opening(os.open)),
                (os, "close", self._closing(os.close)),
                (os, "replace", self._replacing(os.replace)),
                (fcntl, "flock", self._announcing("flock", fcntl.flock)),
                (io, "open", self._open_file),
                (builtins, "open", self._open_file),
            ):
                patches.enter_context(mock.patch.object(owner, name, replacement))
            yield

    def locate(self, file):
        path = self.paths.get(file, "") if isinstance(file, int) else os.path.abspath(os.fsdecode(file))
        return path if f"{path}/".startswith(self.root) and not self.busy else None

    def announce(self, name, file, source=None):
        if path := self.locate(file):
            frame, stack = sys._getframe(), []
            while frame := frame.f_back:
                if frame.f_globals.get("__name__", "").startswith("glyphaudit."):
                    stack.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
            self.busy = True
            try:
                self.before(Operation(name, path, source, tuple(stack)))
            except OSError as error:
                error.filename = None if isinstance(file, int) else os.fspath(file)
                raise
            finally:
                self.busy = False

    def _announcing(self, name, function):
        def announced(file=".", *arguments, **options):
            if name != "mkdir" or not os.access(file, os.F_OK):
                self.announce(name, file)
            return function(file, *arguments, **options)

        return announced

    def _opening(self, function):
        def opened(file, flags, *arguments, **options):
            self.announce("create" if flags & os.O_CREAT else "open", file)
            descriptor = function(file, flags, *arguments, **options)
            self.paths[descriptor] = self.locate(file) or ""
            return descriptor

        return opened

    def _closing(self, function):
        def closed(descriptor):
            self.paths.pop(descriptor, None)
            function(descriptor)

        return closed

    def _replacing(self, function):
        def replaced(source, target):
            self.announce("replace", target, os.path.abspath(source))
            function(source, target)

        return replaced

    def _open_file(self, file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, **options):
        if not self.locate(file):
            return _open(file, mode, buffering, encoding, errors, newline, **options)
        raw = _File(file, mode.replace("t", ""), opener=options.get("opener") or (lambda *a: os.open(*a, 0o666)))
        raw.disk = self
        if buffering == 0:
            return raw
        buffered = (io.BufferedRandom if "+" in mode else io.BufferedReader if "r" in mode else io.BufferedWriter)(raw)
        return buffered if "b" in mode else io.TextIOWrapper(buffered, encoding, errors, newline)


class _File(io.FileIO):
    def write(self, data):
        self.disk.announce("write", self.fileno())
        return super().write(data)

    def readinto(self, buffer):
        self.disk.announce("read", self.fileno())
        return super().readinto(buffer)

    def close(self):
        if not self.closed and hasattr(self, "disk"):
            self.disk.paths.pop(self.fileno(), None)
        super().close()


def state_of(root, known=None):
    """What a process that died now would leave: each file's bytes, and None for a folder. Its buffers are lost."""
    state = {}
    for parent, folders, files in os.walk(root):
        prefix = f"{parent}/"[len(f"{root}/") :]
        state |= {prefix + name: None for name in folders}
        for name in files:
            if prefix + name not in (known or {}):
                with _open(f"{parent}/{name}", "rb", buffering=0) as file:
                    state[prefix + name] = file.read()
    return state | (known or {})


def restore(root, state):
    present = state_of(root)
    for name in sorted(present.keys() - state.keys(), reverse=True):
        (os.rmdir if present[name] is None else os.unlink)(f"{root}/{name}")
    for name, content in sorted(state.items()):
        if content is None and name not in present:
            os.mkdir(f"{root}/{name}")
        elif content is not None and present.get(name) != content:
            Path(root, name).write_bytes(content)


def outline(state, before):
    """Equal for two states that differ only in ids, times and temporary files."""
    changed = (name for name, content in state.items() if before.get(name, False) != content and TEMPORARY not in name)
    return tuple(sorted((re.sub(r"[0-9a-f]{8,}", "*", name), bool(state[name])) for name in changed))
