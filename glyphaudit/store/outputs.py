"""Writing where the user asked, without ever replacing a file that glyphaudit did not make."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glyphaudit.errors import InputError
from glyphaudit.store.disk import publish, staged, write_atomically
from glyphaudit.store.hashing import hash_files
from glyphaudit.store.home import outputs_path
from glyphaudit.store.listing import PathLike


def require_free(path: PathLike) -> Path:
    """Call it before the work, too, so that a refusal comes early."""
    target = Path(path).expanduser()
    if os.path.lexists(target) and not (target.is_file() and _receipt(target).exists()):
        raise InputError(f"{path} exists, and is not as glyphaudit wrote it. Move it, or name another output.")
    return target


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears at `path` only when it is whole."""
    target = Path(path).expanduser()
    with staged(target.absolute().parent) as (file, staged_path):
        yield file
        file.flush()
        receipt = _receipt(staged_path)
        if not (target.is_file() and _receipt(target) == receipt):
            require_free(path)
        with suppress(OSError):  # without a home to write in, the next run asks for another name
            write_atomically(receipt, b"")
        publish(file, staged_path, target.absolute())


def _receipt(path: Path) -> Path:
    """An empty file in the user's state, named for the content of something that glyphaudit wrote."""
    result = hash_files([str(path)])[0]
    if isinstance(result, OSError):
        raise result
    return outputs_path() / result[1]
