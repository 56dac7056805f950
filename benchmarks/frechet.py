"""The Fréchet distance at 2,048 features, beside torchmetrics: python benchmarks/frechet.py

Both sides start from the same float64 moments, so only the distance is timed. The features are a seeded ReLU layer's
response to the images, which has a falling spectrum like a trained network's.
"""

import numpy as np
from harness import Data, Row, close, main

FEATURES = 2048


def moments(data: Data) -> list[tuple[np.ndarray, np.ndarray]]:
    layer = np.random.default_rng(0).standard_normal((data.test[0].size, FEATURES), np.float32)
    layer /= 255 * len(layer) ** 0.5
    sets = data.test, data.train[: len(data.test)]
    features = (np.maximum((images.reshape(len(images), -1) - np.float32(128)) @ layer, 0) for images in sets)
    return [(rows.mean(axis=0, dtype=np.float64), np.cov(rows, rowvar=False)) for rows in features]


def ours(data: Data):
    from glyphaudit.metrics import frechet_from_moments

    real, generated = moments(data)
    return lambda: frechet_from_moments(real=real, generated=generated)


def by_torchmetrics(data: Data):
    import torch
    from torchmetrics.image.fid import _compute_fid

    arguments = [torch.from_numpy(moment) for pair in moments(data) for moment in pair]
    return lambda: float(_compute_fid(*arguments))


ROWS = [Row("frechet", "Fréchet distance, 2,048 features", ours, {"torchmetrics": by_torchmetrics}, close(1e-6), "2x")]

if __name__ == "__main__":
    main(ROWS)
