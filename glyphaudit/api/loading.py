"""Between recorded files and images: describing them for a record, and loading them, verified, from one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from glyphaudit.api.workspace import Workspace
from glyphaudit.errors import Refused
from glyphaudit.records.base import digest_of
from glyphaudit.records.files import FileRef, Images
from glyphaudit.records.history import History
from glyphaudit.records.manifests import ImageManifest
from glyphaudit.records.reading import Reading
from glyphaudit.store.folder import LedgerFolder
from glyphaudit.store.snapshot import Snapshot
from glyphaudit.store.verified import Verified, read_verified

if TYPE_CHECKING:
    from glyphaudit.data.images import ImageSet, Rows, Texts
    from glyphaudit.data.read import Decoded


DecodedFiles = dict[tuple[str, Reading], "Verified[Decoded]"]  # by the file's digest and how it was read


def describe_images(
    folder: LedgerFolder,
    file: FileRef,
    decoded: "Decoded",
    rows: "Rows | None" = None,
    labels: FileRef | None = None,
    labels_in_metadata: bool = False,
) -> Images:
    from glyphaudit.data.images import constant_rows

    everything = decoded.images
    chosen = range(len(everything)) if rows is None else rows.tolist()
    constant = constant_rows(everything.pixels).tolist()
    manifest = ImageManifest.model_construct(
        digests=[everything.digests[row] for row in chosen],
        constant=sorted({everything.digests[row] for row in chosen if constant[row]}),
        rows=None if rows is None else list(chosen),
        groups=None if everything.groups is None else everything.groups[chosen].tolist(),
    )
    own_labels = None if everything.labels is None else "images"
    return Images.model_validate(
        {
            "file": file,
            "reading": decoded.reading,
            "found": decoded.found.model_copy(update={"count": len(chosen)}),
            "manifest": folder.manifests.put(manifest),
            "shares_file": rows is not None,
            "labels": labels,
            "labels_from": "metadata" if labels_in_metadata else "labels" if labels else own_labels,
        }
    )


def label_values(labels: "Texts") -> Any:
    """Integers where they all are, as a training script expects, unless that would join classes such as 07 and 7."""
    classes = set(labels.tolist())
    numeric = all(label.removeprefix("-").isdecimal() and len(label) < 18 for label in classes)
    return labels.astype("int64") if numeric and len(set(map(int, classes))) == len(classes) else labels


class Loader:
    def __init__(self, workspace: Workspace, history: History) -> None:
        self._workspace, self._history = workspace, history
        self._decoded: DecodedFiles = {}  # splits often share one file

    def file(self, file: FileRef) -> Verified[Snapshot]:
        return read_verified(self._workspace.folder, self._history, file)

    def images(self, images: Images) -> "Verified[ImageSet]":
        return self.held(images).decode()

    def held(self, images: Images) -> "Held":
        """Verified bytes that are not yet decoded. For a test split, this much is not a touch."""
        source = self._decoded.get((images.file.sha256, images.reading)) or self.file(images.file)
        labels = self.file(images.labels) if images.labels else None
        return Held(images, self._workspace.images.manifest(images.manifest), source, labels, self._decoded)

    def tensors(self, file: FileRef) -> dict[str, Any]:
        from glyphaudit.data.weights import read_weights

        return read_weights(self.file(file).value)


class Held:
    def __init__(
        self,
        images: Images,
        manifest: ImageManifest,
        source: "Verified[Any]",
        labels: Verified[Snapshot] | None,
        decoded: DecodedFiles,
    ) -> None:
        self._images, self._manifest, self._source, self._labels = images, manifest, source, labels
        self._decoded = decoded

    def decode(self) -> "Verified[ImageSet]":
        from glyphaudit.data.read import read_images

        images, decoded = self._images, self._source
        if isinstance(decoded.value, Snapshot):
            decoded = decoded.derive(lambda data: read_images(data, images.reading), how=digest_of(images.reading))
            if images.shares_file:
                self._decoded[images.file.sha256, images.reading] = decoded
        return decoded.derive(self._select, *filter(None, [self._labels]), how=images.manifest)

    def _select(self, decoded: "Decoded") -> "ImageSet":
        import numpy as np

        manifest, chosen = self._manifest, replace(decoded.images, labels=self._read_labels(decoded))
        if manifest.rows is not None and max(manifest.rows, default=0) < len(chosen):
            chosen = chosen.take(manifest.rows)
        if chosen.digests != manifest.digests:
            raise Refused(
                f"{self._images.file.path} does not decode to the images that its record lists. Either the record is "
                "false, or this version of the image decoder rounds differently: use the version that recorded it.",
                "decodes-differently",
            )
        return replace(chosen, groups=None if manifest.groups is None else np.array(manifest.groups))

    def _read_labels(self, decoded: "Decoded") -> "Texts | None":
        from glyphaudit.data.metadata import read_metadata
        from glyphaudit.data.read import read_labels

        if not self._labels:
            return decoded.images.labels
        if self._images.labels_from == "metadata":
            return read_metadata(self._labels.value, len(decoded.images), decoded.member_names).labels
        return read_labels(self._labels.value, len(decoded.images), decoded.member_names)
