"""The detector's work is many small array operations, so it is faster one block to a thread than each one threaded."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], large: bool = True) -> list[Result]:
    """`[work(item) for item in items]`, on as many threads as PyTorch may use if the work is `large`."""
    threads = torch.get_num_threads()
    if not large or min(threads, len(items)) < 2:
        return [work(item) for item in items]
    try:
        with (
            threadpool_limits(1),
            ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool,
        ):
            return list(pool.map(work, items))
    finally:
        torch.set_num_threads(threads)
