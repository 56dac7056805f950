"""The default `audit` on large inputs under a 4 GB cap on its data. It prints the time and the peak resident memory."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Data

CAP_BYTES = 4 * 10**9


def many_images(folder):
    """Fashion-MNIST's train images at ten offsets, against its test images, with those mirrored as samples."""
    data = Data("fashion")
    offsets = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)] + [(0, 2)]
    np.save(folder / "train", np.concatenate([np.roll(data.train, offset, (2, 3)) for offset in offsets]))
    np.save(folder / "test", data.test)
    np.save(folder / "samples", data.test[..., ::-1])
    return "600,000 / 10,000 / 10,000 of 1 x 28 x 28"


def large_images(folder):
    """Crops of scikit-learn's two photographs."""
    from sklearn.datasets import load_sample_images

    photos = np.stack(load_sample_images().images)
    windows = np.lib.stride_tricks.sliding_window_view(photos, (256, 256), axis=(1, 2))
    places = iter(np.random.default_rng(0).choice(np.prod(windows.shape[:3]), 12_000, replace=False))
    for name, count in (("train", 10_000), ("test", 1_000), ("samples", 1_000)):
        array = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.uint8, (count, 3, 256, 256))
        for row in range(count):
            array[row] = windows[np.unravel_index(next(places), windows.shape[:3])]
        array.flush()
    return "10,000 / 1,000 / 1,000 of 3 x 256 x 256"


def measure(make):
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, whose memory would otherwise count as the audit's.
        made = subprocess.run([sys.executable, __file__, "--make", make, folder], check=True, stdout=subprocess.PIPE)
        options = [f"--{name}={name}.npy" for name in ("train", "test", "samples")]
        started = time.perf_counter()
        with Path(folder, "result.json").open("w+") as result:
            child = subprocess.Popen(
                [sys.executable, "-m", "glyphaudit", "audit", "--json", "--licence=MIT", *options],
                cwd=folder,
                env=os.environ | {"GLYPHAUDIT_HOME": f"{folder}/home"},
                stdout=result,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
            )
            usage = os.wait4(child.pid, 0)[2]
            result.seek(0)
            figures = json.load(result)["results"][0]["figures"]
    estimates = [key for key, figure in figures.items() if figure["qualifier"] == "estimate"]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cells = [
        made.stdout.decode().strip(),
        f"{time.perf_counter() - started:.0f} s",
        f"{usage.ru_utime + usage.ru_stime:.0f} s",
        f"{peak / 1e9:.2f} GB",
        str(sum(figure["value"] is not None for figure in figures.values())),
        ", ".join(estimates) or "none",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


MAKERS = {"many": many_images, "large": large_images}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--make"]:
        print(MAKERS[sys.argv[2]](Path(sys.argv[3])))
    else:
        print("| train / test / samples | time | CPU | peak memory | figures | estimates |\n|" + " --- |" * 6)
        for name in sys.argv[1:] or MAKERS:
            measure(name)
