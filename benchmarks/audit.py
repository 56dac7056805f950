"""The whole default `audit` command, beside the bare numbers alone from torch, prdc, scikit-learn and SciPy."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile

import numpy as np
from harness import Row, close, main, read_idx

COMPARED = ("frechet.pixel_pca", "diversity.ratio", "memorization.protocol_rate", "quality.precision")
COLOUR_SHARE = 1 / 3  # torch.pdist alone would need a quarter of an hour for all 60,000


def images(data):
    """The samples stand for a blurry model: mirrored train images, smoothed, with some noise."""
    share = COLOUR_SHARE if data.name == "colour" else 1
    train, test = data.train[: round(len(data.train) * share)], data.test[: round(len(data.test) * share)]
    random = np.random.default_rng(0)
    chosen = train[random.choice(len(train), len(test), replace=False), :, :, ::-1].astype(np.float32)
    smooth = sum(np.roll(chosen, (down, right), (2, 3)) for down in (-1, 0, 1) for right in (-1, 0, 1)) / 9
    return (
        train,
        test,
        np.rint(smooth + 8 * random.standard_normal(smooth.shape, np.float32)).clip(0, 255).astype(np.uint8),
    )


def ours(data):
    os.chdir(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, os.getcwd())
    os.environ["GLYPHAUDIT_HOME"] = os.path.abspath("home")
    command = [sys.executable, "-m", "glyphaudit", "audit", "--json", "--licence", "MIT"]
    for name, array in zip(("train", "test", "samples"), images(data), strict=True):
        np.save(name, array)
        command += [f"--{name}", f"{name}.npy"]
        if data.name == "fashion" and name != "samples":
            prefix = "train" if name == "train" else "t10k"
            np.save(f"{name}-labels", read_idx(f"{prefix}-labels-idx1-ubyte.gz", 8)[: len(array)])
            command += [f"--{name}-labels", f"{name}-labels.npy"]

    def audit():
        figures = json.loads(subprocess.run(command, capture_output=True).stdout)["results"][0]["figures"]
        return [figures[key]["value"] for key in COMPARED]

    return audit


def bare_numbers(data):
    import contextlib

    import torch
    from prdc import compute_prdc
    from scipy.linalg import sqrtm
    from sklearn.decomposition import PCA

    train, test, samples = (torch.from_numpy(part.reshape(len(part), -1) / np.float32(255)) for part in images(data))

    def nearest(queries):
        return torch.cat([torch.cdist(chunk, train).amin(1) for chunk in queries.split(1000)])

    def numbers():
        pairs = torch.pdist(train).numpy()
        ratio = torch.pdist(samples).numpy().mean(dtype=np.float64) / pairs.mean(dtype=np.float64)
        epsilon = np.percentile(pairs, 5, overwrite_input=True)
        del pairs
        rate, _real_rate = (float((nearest(queries) <= epsilon).float().mean()) for queries in (samples, test))
        with contextlib.redirect_stdout(None):
            balls = compute_prdc(test.numpy(), samples.numpy(), nearest_k=5)
        squared = torch.cdist(test, samples) ** 2
        for bandwidth in np.geomspace(0.05, 1, 10):
            torch.logsumexp(-squared / (2 * bandwidth**2), 1)
        pca = PCA(16, svd_solver="covariance_eigh").fit(train.numpy())
        real, generated = (pca.transform(part.numpy()).astype(np.float64) for part in (test, samples))
        one, other = np.cov(real.T), np.cov(generated.T)
        frechet = np.square(real.mean(0) - generated.mean(0)).sum() + np.trace(
            one + other - 2 * sqrtm(one @ other).real
        )
        return [float(frechet), float(ratio), rate, float(balls["precision"])]

    return numbers


ROWS = [Row("audit", "whole `audit`", ours, {"bare numbers": bare_numbers}, close(2e-3, 2e-3), "3x, under 1.5 GB")]

if __name__ == "__main__":
    main(ROWS)
