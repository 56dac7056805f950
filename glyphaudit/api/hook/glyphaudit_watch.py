"""An audit hook on file opens.

A watch is a folder. Its `settings.json` names the files to look out for, and every process of the step appends one JSON
line to its `events` for each thing that it sees. Forked workers inherit the hook; others get it from sitecustomize.
"""

from __future__ import annotations

import atexit
import errno
import json
import os
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

VARIABLE = "GLYPHAUDIT_WATCH"
_HERE = os.path.dirname(os.path.abspath(__file__))
_STANDARD_LIBRARY = os.path.dirname(os.__file__)

_watches: dict[str, Watch] = {}
_checksum_places: dict[tuple[str, int], bool] = {}
_hooked = False


class Watch:
    def __init__(self, folder: str) -> None:
        self.events = os.path.join(folder, "events")
        with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
            settings = json.load(file)
        self.tests: dict[str, list[str]] = settings["tests"]  # the manifests of splits, by real path
        self.inputs: dict[str, str] = settings["inputs"]
        self.block: bool = settings["block"]
        self.inputs_seen: set[str] = set()
        self.announced = False

    def report(self, event: str, **facts: object) -> None:
        line = json.dumps({"event": event, "pid": os.getpid(), **facts}) + "\n"
        with suppress(FileNotFoundError):  # the step is over, and this process has outlived it
            descriptor = os.open(self.events, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, line.encode())
            finally:
                os.close(descriptor)

    def saw(self, path: str, opener: FrameType) -> None:
        splits, role = self.tests.get(path), self.inputs.get(path)
        if not (splits or (role and role not in self.inputs_seen)) or not os.path.exists(self.events):
            return
        frames = _outward(opener)
        if frames[0].f_globals.get("__name__", "").startswith("glyphaudit.store."):  # hashing, or counted elsewhere
            return
        checksum = _only_checksums(frames[0])
        if role and not checksum and role not in self.inputs_seen:  # a checksum says nothing of the real reader
            self.inputs_seen.add(role)
            self.report("input", role=role)
        if not splits:
            return
        outcome = "checksum" if checksum else "blocked" if self.block else "read"
        own = next((frame for frame in frames if "-packages" not in frame.f_code.co_filename), frames[0])
        caller = f"{os.path.basename(own.f_code.co_filename)}:{own.f_lineno}"
        self.report("test", file=path, splits=splits, caller=caller, outcome=outcome)
        if outcome == "blocked":
            raise PermissionError(errno.EACCES, "glyphaudit blocks the test split during this step", path)
        if outcome == "read" and not self.announced:
            self.announced = True
            print(f"glyphaudit: {caller} opened the test file {path!r}. This is recorded.", file=sys.stderr, flush=True)


def start(folder: str) -> None:
    global _hooked
    _watches[folder] = Watch(folder)
    _watches[folder].report("interpreter", **interpreter())
    if not _hooked:  # a hook cannot be removed, so there is one, for whichever watches are on
        sys.addaudithook(_on_event)
        _hooked = True


def stop(folder: str) -> None:
    _watches.pop(folder, None)


def watch_as_the_environment_says() -> None:
    for folder in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        with suppress(FileNotFoundError):
            start(folder)
    atexit.register(_report_device)


def interpreter() -> dict[str, Any]:
    machine = os.uname().machine if hasattr(os, "uname") else ""
    version = ".".join(map(str, sys.version_info[:3]))
    return {"python": version, "platform": f"{sys.platform} {machine}".strip(), "path": list(map(str, sys.path))}


def device_in_use() -> str | None:
    """None where another framework may have used an accelerator unseen."""
    torch = sys.modules.get("torch")
    with suppress(AttributeError, RuntimeError):
        if torch and torch.cuda.is_initialized():
            return f"cuda: {torch.cuda.get_device_name()}"
    elsewhere = any(name in sys.modules for name in ("jax", "tensorflow", "cupy", "mlx", "torch_xla"))
    return None if elsewhere or (torch and sys.platform == "darwin") else "cpu"


def _report_device() -> None:
    for watch in _watches.values():
        watch.report("device", device=device_in_use())


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches:
        return
    file, _, flags = arguments
    if isinstance(file, int) or flags & os.O_WRONLY:
        return
    try:
        path, opener = os.path.realpath(os.fsdecode(file)), sys._getframe(1)
    except (OSError, TypeError, ValueError):
        return
    for watch in list(_watches.values()):
        watch.saw(path, opener)


def _outward(frame: FrameType) -> list[FrameType]:
    """The calls that led to an open, innermost first, without the standard library's."""
    frames = [frame]
    while frames[-1].f_back:
        frames.append(frames[-1].f_back)
    return [each for each in frames if not _is_standard(each.f_code.co_filename)] or frames


def _is_standard(file: str) -> bool:
    return file.startswith("<frozen") or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)


def _only_checksums(frame: FrameType) -> bool:
    if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("torchvision.datasets.utils", "calculate_md5"):
        return True
    if not {"hexdigest", "digest", "file_digest", "crc32", "update"}.intersection(frame.f_code.co_names):
        return False
    place = frame.f_code.co_filename, frame.f_lineno
    if place not in _checksum_places:
        import runpy  # by path: this folder is no longer on sys.path

        _checksum_places[place] = runpy.run_path(os.path.join(_HERE, "checksums.py"))["only_checksums"](*place)
    return _checksum_places[place]
