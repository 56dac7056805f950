"""Writing where the user asked, without ever replacing a file that glyphaudit did not make.

For each output, the user's state holds a receipt: an empty file named for its digest.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glyphaudit.errors import InputError
from glyphaudit.store.disk import publish, staged, write_atomically
from glyphaudit.store.hashing import stream_file
from glyphaudit.store.home import outputs_path
from glyphaudit.store.listing import PathLike


def require_free(path: PathLike, digest: str | None = None) -> Path:
    """Call it before the work, too, so that a refusal comes early. Nothing is lost with a file that has `digest`."""
    target = Path(path).expanduser()
    if os.path.lexists(target):
        present = stream_file(str(target))[1] if target.is_file() else None
        if not present or not (present == digest or is_ours(present)):
            raise InputError(f"{path} exists, and is not as glyphaudit wrote it. Move it, or name another output.")
    return target


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears at `path` only when it is whole."""
    target = Path(path).expanduser().absolute()
    with staged(target.parent) as (file, staged_path):
        yield file
        file.flush()
        digest = stream_file(str(staged_path))[1]
        require_free(path, digest)
        keep_receipt(digest)
        publish(file, staged_path, target)


def is_ours(digest: str) -> bool:
    return (outputs_path() / digest).exists()


def keep_receipt(digest: str) -> None:
    with suppress(OSError):  # without a home to write in, the next run asks for another name
        write_atomically(outputs_path() / digest, b"")
