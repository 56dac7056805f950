"""A file's or folder's bytes, read once."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Snapshot:
    name: str  # the path as the user knows it, for messages
    members: Mapping[str, memoryview]  # read-only, by relative POSIX path; a single file is under its own name
    is_folder: bool = False
