"""Reads that cannot hang, and writes that are whole or absent."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glyphaudit.records.findings import Invalid

TEMPORARY_PREFIX = ".glyphaudit-tmp-"
_BINARY = getattr(os, "O_BINARY", 0)
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | _BINARY  # opening a pipe would wait for its writer


def open_regular(path: str | Path) -> tuple[int, int]:
    """A descriptor and the size of a regular file. A path in a stranger's ledger may name a device or a pipe."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    return os.open(path, _READ_FLAGS), status.st_size


def read_regular(path: str | Path, limit: int) -> bytes:
    descriptor, size = open_regular(path)
    try:
        if size > limit:
            raise Invalid("too-large", f"larger than the limit of {limit / 2**20:,.0f} MiB")
        data = os.read(descriptor, size)
        while len(data) < size and (more := os.read(descriptor, size - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


@contextmanager
def staged(folder: Path, mode: int = 0o666) -> Iterator[tuple[BinaryIO, Path]]:
    """A temporary file in `folder`, removed at the end unless `publish` gave it a name."""
    make_folder(folder)
    path = folder / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}"
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | _BINARY, mode), "w+b") as file:
            yield file, path
    finally:
        with suppress(OSError):
            path.unlink()


def publish(file: BinaryIO, staged_path: Path, path: Path) -> None:
    file.flush()
    os.fsync(file.fileno())
    file.close()
    os.replace(staged_path, path)
    _sync_folder(path.parent)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    with staged(path.parent, mode) as (file, staged_path):
        file.write(data)
        publish(file, staged_path, path)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems have no such call
            raise
    finally:
        os.close(descriptor)
