"""The detector's work is many small array operations, so each block gets one thread, and NumPy's BLAS no others."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from glyphaudit.metrics.kernel.sharding import stream_blocks
from glyphaudit.metrics.resources import using

Block = TypeVar("Block")
Result = TypeVar("Result")

# Past this many, the threads mostly wait for Python's lock.
MOST_WORKERS = 8

_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


def in_threads(work: Callable[[Block], Result], blocks: Sequence[Block], label: str) -> list[Result]:
    with one_blas_thread(), using(device="cpu"):
        return list(stream_blocks(work, blocks, label, MOST_WORKERS))
