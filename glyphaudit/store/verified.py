"""The only values that the engine accepts."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")


class Verified(Generic[T]):
    value: T
    digest: str  # identifies the content, for cache keys

    def derive(self, function: Callable[[T], U], *others: "Verified[object]", how: str = "") -> "Verified[U]":
        raise NotImplementedError
