"""Room for decoded data: memory while it is small, an anonymous temporary file once it is not."""

import io
import math
import mmap
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glyphaudit.errors import InputError

SPILL_BYTES = 256 << 20
BLOCK_VALUES = 1 << 20

Array = NDArray[Any]


def blocks(array: Array) -> Iterator[slice]:
    """Runs of rows that are small enough to convert at once."""
    step = max(1, BLOCK_VALUES // max(1, math.prod(array.shape[1:])))
    return (slice(start, min(start + step, len(array))) for start in range(0, len(array), step))


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= SPILL_BYTES:
        return np.empty(shape, dtype)
    try:
        # A write to a mapping on a full disk is a bus error, not an exception.
        if size > shutil.disk_usage(tempfile.gettempdir()).free:
            raise OSError(f"{size:,} bytes are not free")
        with tempfile.TemporaryFile() as file:
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    except OSError as error:
        raise _no_room(error) from error


class Arena:
    """Room for many pieces that are small one by one and large together, without a file for each."""

    def __init__(self) -> None:
        self._used = 0
        self._free: Array = np.empty(0, np.uint8)

    def allocate(self, size: int) -> Array:
        self._used += size
        if self._used <= SPILL_BYTES or size > SPILL_BYTES:
            return allocate((size,), np.uint8)
        if size > len(self._free):
            self._free = allocate((2 * SPILL_BYTES,), np.uint8)
        piece, self._free = self._free[:size], self._free[-(-size // 64) * 64 :]  # the next one stays aligned
        return piece

    def copy(self, array: Array) -> Array:
        piece = self.allocate(array.nbytes).view(array.dtype).reshape(array.shape)
        piece[...] = array
        return piece

    def gather(self, chunks: Iterable[bytes]) -> memoryview:
        """Join chunks whose total size is not known beforehand."""
        chunks, held = iter(chunks), bytearray()
        for chunk in chunks:
            held += chunk
            if len(held) > SPILL_BYTES:
                break
        else:
            return self.copy(np.frombuffer(held, np.uint8)).data.toreadonly()
        try:
            with tempfile.TemporaryFile() as file:
                file.writelines(chain([held], chunks))
                file.flush()
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except OSError as error:
            raise _no_room(error) from error


def _no_room(error: OSError) -> InputError:
    return InputError(
        f"{tempfile.gettempdir()}: no room for the decoded data ({error}). Set TMPDIR to a folder with more space."
    )


class ViewFile(io.RawIOBase):
    """A seekable file over a buffer. io.BytesIO would copy it, and it may be larger than memory."""

    def __init__(self, view: memoryview) -> None:
        self._view, self._position = view, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._view))[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        chunk = self._view[self._position : None if size is None or size < 0 else self._position + size]
        self._position += len(chunk)
        return bytes(chunk)

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        chunk = self._view[self._position : self._position + len(target)]
        target[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)
