"""Reads that cannot hang, and writes that are whole or absent."""

import errno
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glyphaudit.records.findings import Invalid

TEMPORARY_PREFIX = ".glyphaudit-tmp-"
RENAME_ATTEMPTS, RENAME_PAUSE_SECONDS = 50, 0.02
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
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        os.close(descriptor)


@contextmanager
def staged(folder: Path, mode: int = 0o666) -> Iterator[tuple[BinaryIO, Path]]:
    """A temporary file in `folder`, removed at the end unless `publish` gave it a name."""
    make_folder(folder)
    path = temporary_path(folder)
    try:
        with naming(folder), open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | _BINARY, mode), "w+b") as file:
            yield file, path
    finally:
        with suppress(OSError):
            path.unlink()


def is_taken(path: Path) -> bool:
    """os.path.lexists would take a failing disk for a free name."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    return True


def temporary_path(folder: Path) -> Path:
    return folder / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system's errors name no file when a write fails, or a temporary one that the user has never seen."""
    try:
        yield
    except OSError as error:
        if not error.errno or (error.filename and TEMPORARY_PREFIX not in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def publish(file: BinaryIO, staged_path: Path, path: Path) -> None:
    with naming(path):
        file.flush()
        _sync(file.fileno())
        file.close()
        _rename(staged_path, path)
    sync_folder(path.parent)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    with staged(path.parent, mode) as (file, staged_path):
        file.write(data)
        publish(file, staged_path, path)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with naming(folder):
            _sync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems have no such call
            raise
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # its fsync stops at the drive's cache
        import fcntl

        with suppress(OSError):  # not every file system has the call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _rename(source: Path, target: Path) -> None:
    if os.name == "nt":  # it replaces no file that a reader has open, and readers take no lock
        for _ in range(RENAME_ATTEMPTS):
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(RENAME_PAUSE_SECONDS)
    return os.replace(source, target)
