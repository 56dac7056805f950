"""Independent blocks of work, divided among the ranks of torch.distributed when sharding is on."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from glyphaudit.progress import stage

Block = TypeVar("Block")
Result = TypeVar("Result")


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block], label: str) -> list[Result]:
    """`[work(block) for block in blocks]`, with progress."""
    results = []
    with stage(label, len(blocks)) as progress:
        for block in blocks:
            results.append(work(block))
            progress.advance()
    return results
