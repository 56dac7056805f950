import csv
import io

import numpy as np
from scipy.spatial.distance import cdist

from glyphaudit.lab.glyphs import draw_glyphs


def test_the_files_have_the_protocols_shape():
    files = draw_glyphs().files()
    images, labels = (np.load(io.BytesIO(files[name])) for name in ("images.npy", "labels.npy"))
    rows = list(csv.DictReader(io.StringIO(files["metadata.csv"].decode())))
    assert (images.shape, images.dtype) == ((360, 1, 24, 24), np.uint8)
    assert len(np.unique(images, axis=0)) == 360
    assert list(rows[0]) == ["index", "scene_id", "view", "label", "split"]
    assert [(int(row["index"]), int(row["label"])) for row in rows] == list(enumerate(labels))
    assert [sum(row["split"] == name for row in rows) for name in ("train", "val", "test")] == [240, 60, 60]
    assert len({(row["scene_id"], row["view"]) for row in rows}) == 360
    assert len({(row["scene_id"], row["label"], row["split"]) for row in rows}) == 180


def test_the_seed_decides_the_bytes():
    assert draw_glyphs(1).files() == draw_glyphs(1).files() != draw_glyphs(2).files()


def test_the_four_shapes_can_be_told_apart():
    data = draw_glyphs()
    train, test, rows = data.split("train"), data.split("test"), data.images.reshape(360, -1)
    assert set(data.labels[test]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(data.labels[train][cdist(rows[test], rows[train]).argmin(axis=1)], data.labels[test])
