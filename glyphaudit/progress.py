"""Progress on stderr, for work that turns out to take more than a moment.

A timer thread draws it, so quick commands print nothing and never import rich, and a stage that cannot count its
steps still shows that it is alive. Nested stages share one line.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

QUIET_SECONDS = 1.5
TERMINAL_REFRESH_SECONDS = 0.2
LOG_REFRESH_SECONDS = 5.0


@dataclass(eq=False)
class Stage:
    label: str
    total: int | None
    done: int = 0

    def advance(self, steps: int = 1) -> None:
        self.done += steps

    def __str__(self) -> str:
        return f"{self.label} {min(self.done / self.total, 1):.0%}" if self.total else self.label


_stages: list[Stage] = []


@contextmanager
def stage(label: str, total: int | None = None) -> Iterator[Stage]:
    """Show `label`, and the share of `total` steps that are done, while the block runs."""
    current = Stage(label, total)
    finished = threading.Event()
    painter = None if _stages else threading.Thread(target=_paint, args=(finished,), daemon=True)
    _stages.append(current)
    if painter:
        painter.start()
    try:
        yield current
    finally:
        _stages.remove(current)
        finished.set()
        if painter:
            painter.join()


def _paint(finished: threading.Event) -> None:
    started = time.monotonic()
    if finished.wait(QUIET_SECONDS):
        return

    def line() -> str:
        text = f"{': '.join(map(str, tuple(_stages)))} ({time.monotonic() - started:.0f} s)"
        return "".join(c if c.isprintable() else "?" for c in text)  # a label may hold a stranger's file name

    if not sys.stderr.isatty():
        while not finished.is_set():
            print(line(), file=sys.stderr, flush=True)
            finished.wait(LOG_REFRESH_SECONDS)
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(line())) as status:
        while not finished.wait(TERMINAL_REFRESH_SECONDS):
            status.update(Text(line()))
