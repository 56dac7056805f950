"""The copy detector: its speed, what it catches and misses, and its memory.

python benchmarks/copy_detector.py [harness options]    time it beside one torch.cdist pass
python benchmarks/copy_detector.py detection            the table in docs/copy-detector.md; exits 1 on a missed target
python benchmarks/copy_detector.py scale                peak memory on a large input; exits 1 past 4 GB
"""

import io
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from harness import Data, Row, main, measure

SEED = 20270102
PLANTED = 100
MEMORY_LIMIT = 4e9
SMALL_DRAWS = 20  # a small train set's bar varies from one draw to the next


def eight_bit(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def with_planted_copies(data: Data):
    """The test images, the first few replaced by noisy train images, on whose sources both contenders must agree."""
    copies = data.train[:PLANTED] + np.random.default_rng(SEED).normal(0, 1, data.train[:PLANTED].shape)
    return np.concatenate([eight_bit(copies), data.test[PLANTED:]])


def our_detector(data: Data):
    from glyphaudit.metrics.copies import CopyDetector

    train, samples = data.train, with_planted_copies(data)
    return lambda: CopyDetector(train).match(samples).source[:PLANTED]


def cdist_pass(data: Data):
    import torch

    train, samples = (torch.tensor(x).flatten(1) / 255 for x in (data.train, with_planted_copies(data)))
    return lambda: torch.cat([torch.cdist(part, train).min(1)[1] for part in samples.split(1000)])[:PLANTED].numpy()


def row(name: str, data_set: str, least_agreement: float) -> Row:
    def agree(ours, theirs):
        return np.mean(ours == theirs) >= least_agreement

    return Row(name, "copy detector", our_detector, {"torch.cdist": cdist_pass}, agree, "no slower", [data_set])


# The colour crops overlap, so a shifted neighbour of a planted copy's source is often as good a source.
ROWS = [row("copies", "fashion", 0.99), row("colour-copies", "colour", 0.5)]


def many_images(data: Data):
    from glyphaudit.metrics.copies import CopyDetector

    train = np.empty((10, *data.train.shape), np.uint8)
    for number in range(10):
        train[number] = np.roll(data.train, (number // 3 - 1, number % 3 - 1), axis=(2, 3))
    return lambda: len(CopyDetector(train.reshape(-1, 1, 28, 28)).match(data.test))


def scale() -> bool:
    run = measure(many_images, Data("fashion"), "wall", sys.executable, {})
    print(f"600,000 train and {run.answer:,} samples of 28 x 28: {run.seconds:.1f} s, {run.peak_bytes / 1e9:.2f} GB")
    return run.peak_bytes < MEMORY_LIMIT


class Changes:
    """Changes to one C x H x W image, by Pillow and SciPy, with random directions."""

    def __init__(self, random: np.random.Generator) -> None:
        from PIL import Image
        from scipy import ndimage

        self.random, self.pillow, self.scipy = random, Image, ndimage

    def sign(self):
        return self.random.choice([-1, 1])

    def through_pillow(self, image, change):
        return np.atleast_3d(change(self.pillow.fromarray(image.transpose(1, 2, 0).squeeze()))).transpose(2, 0, 1)

    def shift(self, image, dy, dx):
        return eight_bit(self.scipy.shift(image.astype(float), (0, dy, dx), order=1, mode="grid-constant"))

    def slide(self, image, share=1 / 7):
        reach = round(image.shape[1] * share)
        return self.shift(image[:, :, :: self.sign()], *self.random.integers(-reach, reach + 1, 2))

    def noise(self, image, sigma):
        return eight_bit(image + self.random.normal(0, sigma, image.shape))

    def blur(self, image, sigma):
        return eight_bit(self.scipy.gaussian_filter(image.astype(float), (0, sigma, sigma)))

    def jpeg(self, image, quality):
        def compress(picture):
            picture.save(file := io.BytesIO(), "JPEG", quality=quality)
            return self.pillow.open(file)

        return self.through_pillow(image, compress)

    def turn(self, image, angle, method="BILINEAR"):
        return self.through_pillow(image, lambda p: p.rotate(angle * self.sign(), self.pillow.Resampling[method]))

    def zoom(self, image, factor, method="BILINEAR"):
        y, x = np.array(image.shape[1:]) / 2 * (1 - 1 / factor)
        data, resample = (1 / factor, 0, x, 0, 1 / factor, y), self.pillow.Resampling[method]
        return self.through_pillow(image, lambda p: p.transform(p.size, self.pillow.AFFINE, data, resample))

    def corner(self, image, share):
        box = (0, 0, image.shape[2] * share, image.shape[1] * share)
        return self.through_pillow(image, lambda p: p.resize(p.size, box=box))

    def erase(self, image):
        side, erased = image.shape[1] // 4, image.copy()
        top, left = self.random.integers(0, image.shape[1] - side + 1, 2)
        erased[:, top : top + side, left : left + side] = 0
        return erased

    def everything(self, image):
        turned = self.turn(self.zoom(image, self.random.uniform(0.93, 1.07)), self.random.uniform(0, 5))
        return self.noise(self.slide(turned), 6)


@dataclass
class Case:
    """`change(c, image, other)` is made to train images, or to unseen ones. `target` is in %, on Fashion-MNIST."""

    name: str
    change: Callable
    target: tuple[float, float] | None = None
    unseen: bool = False


CASES = [
    Case("unseen", lambda c, x, y: x, (0.5, 1.5), unseen=True),
    Case("unseen, blur σ = 0.7", lambda c, x, y: c.blur(x, 0.7), (0, 2), unseen=True),
    Case("unseen, noise σ = 25/255", lambda c, x, y: c.noise(x, 25), unseen=True),
    Case("unseen, shift and flip", lambda c, x, y: c.slide(x), unseen=True),
    Case("exact copy", lambda c, x, y: x, (99, 100)),
    Case("shift up to 1/7 of the side, and flip", lambda c, x, y: c.slide(x), (99, 100)),
    Case("noise σ = 12/255", lambda c, x, y: c.noise(x, 12), (99, 100)),
    Case("noise σ = 25/255", lambda c, x, y: c.noise(x, 25), (95, 100)),
    Case("JPEG quality 50", lambda c, x, y: c.jpeg(x, 50), (99, 100)),
    Case("brightness x 0.8", lambda c, x, y: eight_bit(x * 0.8), (99, 100)),
    Case("blur σ = 0.7", lambda c, x, y: c.blur(x, 0.7), (95, 100)),
    Case("half-pixel shift on both axes", lambda c, x, y: c.shift(x, c.sign() / 2, c.sign() / 2), (90, 100)),
    Case("5° turn", lambda c, x, y: c.turn(x, 5), (90, 100)),
    Case("5° turn, bicubic", lambda c, x, y: c.turn(x, 5, "BICUBIC"), (90, 100)),
    Case("7% zoom in", lambda c, x, y: c.zoom(x, 1.07), (90, 100)),
    Case("7% zoom in, bicubic", lambda c, x, y: c.zoom(x, 1.07, "BICUBIC"), (90, 100)),
    Case("7% zoom out", lambda c, x, y: c.zoom(x, 0.93), (90, 100)),
    Case("5° turn, nearest pixel", lambda c, x, y: c.turn(x, 5, "NEAREST")),
    Case("10° turn", lambda c, x, y: c.turn(x, 10)),
    Case("20° turn", lambda c, x, y: c.turn(x, 20)),
    Case("90° turn", lambda c, x, y: c.turn(x, 90)),
    Case("15% zoom in", lambda c, x, y: c.zoom(x, 1.15)),
    Case("corner crop of 3/4, enlarged", lambda c, x, y: c.corner(x, 0.75)),
    Case("shift up to 1/4 of the side, and flip", lambda c, x, y: c.slide(x, 1 / 4)),
    Case("shift, flip and noise σ = 12/255", lambda c, x, y: c.noise(c.slide(x), 12)),
    Case("zoom, turn, shift, flip and noise σ = 6/255", lambda c, x, y: c.everything(x)),
    Case("noise σ = 50/255", lambda c, x, y: c.noise(x, 50)),
    Case("blur σ = 1.5", lambda c, x, y: c.blur(x, 1.5)),
    Case("JPEG quality 10", lambda c, x, y: c.jpeg(x, 10)),
    Case("gamma 0.5", lambda c, x, y: eight_bit(255 * np.sqrt(x / 255))),
    Case("1/16 of the image blacked out", lambda c, x, y: c.erase(x)),
    Case("80:20 blend with another train image", lambda c, x, y: eight_bit(0.8 * x + 0.2 * y)),
    Case("50:50 blend", lambda c, x, y: eight_bit(0.5 * x + 0.5 * y)),
    Case("negative", lambda c, x, y: 255 - x),
]


@dataclass
class Source:
    train: np.ndarray
    unseen: np.ndarray
    copies: int
    groups: list | None = None


def fashion(random) -> Source:
    data = Data("fashion")
    return Source(data.train, random.permutation(data.test), 1000)


def glyphs(random) -> Source:
    from glyphaudit.lab.glyphs import draw_glyphs

    data, *others = (draw_glyphs(int(seed)) for seed in random.integers(1 << 30, size=4))
    rows = data.split("train")
    unseen = np.concatenate([each.images[::2] for each in others])
    return Source(data.images[rows], random.permutation(unseen), 240, [data.metadata[row].scene_id for row in rows])


def digits(random) -> Source:
    from sklearn.datasets import load_digits

    images = random.permutation(eight_bit(load_digits().images[:, None] * 255 / 16))
    return Source(images[:797], images[797:], 400)


def flagger(source: Source) -> Callable[[np.ndarray], float]:
    from glyphaudit.metrics.copies import CopyDetector

    detector = CopyDetector(source.train, source.groups)
    return lambda images: 100 * detector.match(np.stack(images)).flagged.mean()


def rates(source: Source, flagged, changes: Changes) -> list[float]:
    found = []
    for case in CASES:
        copied, others = (changes.random.choice(source.train, source.copies, replace=False) for _ in range(2))
        images = source.unseen[-5000:] if case.unseen else copied
        found.append(flagged([case.change(changes, x, others[i % len(others)]) for i, x in enumerate(images)]))
    return found


def fashion_only(source: Source, flagged, changes: Changes):
    """Rows of (name, target, rate)."""
    from sklearn.decomposition import PCA

    unseen = source.unseen[-2000:]
    for components in (16, 64):
        pca = PCA(components, svd_solver="covariance_eigh").fit(source.train.reshape(-1, 784).astype(np.float32))
        rebuilt = eight_bit(pca.inverse_transform(pca.transform(unseen.reshape(-1, 784)))).reshape(unseen.shape)
        yield f"unseen, rebuilt from {components} principal components", (0, 2), flagged(rebuilt)

    repeats = {
        "unchanged": (lambda x: x, (99, 100)),
        "each with its own noise σ = 3/255": (lambda x: changes.noise(x, 3), None),
        "each shifted and flipped": (changes.slide, None),
    }
    train = changes.random.permutation(source.train)
    held = train[: 50 * len(repeats) * 100].reshape(len(repeats), 50, 100, *train.shape[1:])
    originals = held[:, :, 0].copy()
    for kind, (change, _) in enumerate(repeats.values()):
        held[kind] = [[change(image) for _ in range(100)] for image in originals[kind]]
    flagged = flagger(Source(train, source.unseen, source.copies))
    for images, (name, (_, target)) in zip(originals.repeat(10, axis=1), repeats.items(), strict=True):
        yield (
            f"noise σ = 12/255, of an image held 100 times, {name}",
            target,
            flagged([changes.noise(x, 12) for x in images]),
        )


def detection() -> bool:
    random = np.random.default_rng(SEED)
    changes, main_source = Changes(random), fashion(random)
    flagged = flagger(main_source)
    columns = {"Fashion-MNIST": rates(main_source, flagged, changes)}
    extra = list(fashion_only(main_source, flagged, changes))
    for draw in (glyphs, digits):
        sources = [draw(random) for _ in range(SMALL_DRAWS)]
        columns[draw.__name__] = np.mean([rates(source, flagger(source), changes) for source in sources], axis=0)

    rows = [(case.name, case.target, *found) for case, *found in zip(CASES, *columns.values(), strict=True)] + extra
    print(f"| images | target | {' | '.join(columns)} |\n|" + " --- |" * (2 + len(columns)))
    missed = False
    for name, target, *found in rows:
        wanted = "" if target is None else "{:g}-{:g}".format(*target)
        if target and not target[0] <= found[0] <= target[1]:
            missed, wanted = True, f"{wanted} MISSED"
        cells = [f"{rate:.1f}" for rate in found] + [""] * (len(columns) - len(found))
        print(f"| {name} | {wanted} | {' | '.join(cells)} |")
    return not missed


if __name__ == "__main__":
    if sys.argv[1:] in (["detection"], ["scale"]):
        sys.exit(0 if {"detection": detection, "scale": scale}[sys.argv[1]]() else 1)
    main(ROWS)
