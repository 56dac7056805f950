"""Who may write at one place in history."""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Grants:
    """A revocation cancels the grants before it, on whichever branch."""

    given: frozenset[tuple[str, str]] = frozenset()  # a fingerprint, and the record that added it
    cancelled: frozenset[tuple[str, str]] = frozenset()

    @cached_property
    def writers(self) -> frozenset[str]:
        return frozenset(fingerprint for fingerprint, _ in self.given - self.cancelled)

    def __or__(self, other: "Grants") -> "Grants":
        return self if other is self else Grants(self.given | other.given, self.cancelled | other.cancelled)
