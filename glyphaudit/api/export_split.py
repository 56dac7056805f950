"""Writing a split out, for a script that cannot take the Python API's arrays."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from glyphaudit.api.loading import Loader, label_values
from glyphaudit.api.verify import verify_records
from glyphaudit.api.workspace import Workspace
from glyphaudit.errors import InputError
from glyphaudit.records.kinds import Dataset
from glyphaudit.records.touches import split_for_training
from glyphaudit.store.disk import TEMPORARY_PREFIX, make_folder
from glyphaudit.store.listing import PathLike
from glyphaudit.store.outputs import require_free, writing
from glyphaudit.store.writer import refuse

if TYPE_CHECKING:
    from glyphaudit.data.images import ImageSet


def export_split(workspace: Workspace, dataset: str, output: PathLike, split: str = "train") -> list[Path]:
    """As .npy (labels beside it), as .npz, or as a new folder of PNG files with a folder for each class."""
    import numpy as np

    verification = verify_records(workspace)
    refuse(verification.findings)
    history, target = verification.whole, Path(output).expanduser()
    recorded = split_for_training(history, workspace.images, history.find(dataset, Dataset), split)
    suffix = target.suffix.lower()
    if suffix in (".npy", ".npz"):
        require_free(target)
    elif target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{output} exists. Name a new folder, or a .npy or .npz file.")
    images = Loader(workspace, history).images(recorded).value
    if suffix not in (".npy", ".npz"):
        return [_write_folder(images, target)]
    arrays = {"images": images.pixels} | ({} if images.labels is None else {"labels": label_values(images.labels)})
    if suffix == ".npz":
        with writing(target) as file:
            np.savez(file, allow_pickle=False, **arrays)
        return [target]
    paths = [target, target.with_stem(f"{target.stem}-labels")][: len(arrays)]
    for path, array in zip(paths, arrays.values(), strict=True):
        with writing(path) as file:
            np.save(file, array)
    return paths


def _write_folder(images: "ImageSet", target: Path) -> Path:
    from glyphaudit.data.write import png_files

    staging = target.absolute().with_name(f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}")
    try:
        for name, data in png_files(images):
            make_folder((staging / name).parent)
            (staging / name).write_bytes(data)
        os.replace(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return target
