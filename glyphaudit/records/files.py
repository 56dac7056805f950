"""Files, recorded by reference: the digest is the identity, and the path is a hint."""

from typing import Annotated, Literal

from pydantic import Field

from glyphaudit.records.base import Count, Digest, Model, Name, RecordedPath
from glyphaudit.records.reading import Found, Reading


class FileRef(Model):
    path: RecordedPath  # POSIX, relative to the ledger
    sha256: Digest  # of a file's bytes, or of the manifest of a folder or selection
    size: Count
    form: Literal["file", "folder", "selection"] = "file"  # a selection is some files under `path`: a glob's matches
    ignored: Annotated[list[Name], Field(max_length=100)] | None = None  # name patterns left out of a folder
    tensors_sha256: Digest | None = None  # of names, types, shapes and values: survives re-saving


class Images(Model):
    """A split or a set of samples."""

    file: FileRef
    reading: Reading
    found: Found  # `count` is this set's own, where splits share a file
    manifest: Digest  # of its ImageManifest
    shares_file: bool = False  # it is only some rows of `file`
    labels: FileRef | None = None
    labels_from: Literal["labels", "metadata", "images"] | None = None  # `labels` is the file for the first two
