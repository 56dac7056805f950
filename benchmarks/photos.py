"""Seeded sets of photographs and edited copies of them, for measuring the search for partial copies.

IMAGENET_PHOTOS names a folder of 1,000 ImageNet photos (*.JPEG), and DREAMBOOTH_PHOTOS one that holds SUBJECT/*.jpg.
The ImageNet photos are cut into two fixed halves: constants are chosen on TUNING, and figures come from REPORTED.
Every image is a 3 x size x size uint8 array.
"""

import io
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

TUNING, REPORTED = 0, 1
TRAIN, UNSEEN = 200, 200
LANCZOS, BICUBIC = Image.Resampling.LANCZOS, Image.Resampling.BICUBIC


def as_array(picture):
    return np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1))


def as_arrays(pictures):
    return np.stack([as_array(picture) for picture in pictures])


@cache
def photo(path, size):
    """Return the photo's central square at this size."""
    with Image.open(path) as picture:
        picture.draft("RGB", (2 * size, 2 * size))
        return ImageOps.fit(picture.convert("RGB"), (size, size), LANCZOS)


def imagenet_paths(half):
    paths = sorted(Path(os.environ["IMAGENET_PHOTOS"]).glob("*.JPEG"))
    return [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[half::2]]


def drawn_photos(size, half, random):
    """Return three lists of photos with none in common: train, unseen and hosts."""
    paths = imagenet_paths(half)
    photos = [photo(paths[row], size) for row in random.permutation(len(paths))]
    return photos[:TRAIN], photos[TRAIN : TRAIN + UNSEEN], photos[TRAIN + UNSEEN :]


def random_square(size, share, random):
    side = round(size * share**0.5)
    left, top = (int(start) for start in random.integers(0, size - side + 1, 2))
    return left, top, left + side, top + side


def cropped(picture, host, random):
    return picture.crop(random_square(picture.width, random.uniform(0.25, 0.5), random)).resize(picture.size, BICUBIC)


def replaced(picture, host, random):
    edited = picture.copy()
    edited.paste(host.crop(random_square(host.width, 0.25, random)), random_square(picture.width, 0.25, random)[:2])
    return edited


def pasted(picture, host, random, shares=(0.25, 0.5)):
    left, top, right, bottom = random_square(host.width, random.uniform(*shares), random)
    edited = host.copy()
    edited.paste(picture.resize((right - left, bottom - top), LANCZOS), (left, top))
    return edited


def turned(picture, random):
    return picture.rotate(random.choice([-20, 20]), BICUBIC)


def compressed(picture, random):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=50)
    return Image.open(file).convert("RGB")


def noisy(picture, random):
    values = np.asarray(picture) + random.normal(0, 12, (picture.height, picture.width, 3))
    return Image.fromarray(np.clip(np.rint(values), 0, 255).astype(np.uint8))


EDITS = {
    "whole": lambda picture, host, random: picture,
    "cropped": cropped,
    "replaced": replaced,
    "pasted": pasted,
    "pasted at half size": lambda picture, host, random: pasted(picture, host, random, (0.25, 0.25)),
}
FINISHES = {
    "plain": lambda picture, random: picture,
    "mirrored": lambda picture, random: ImageOps.mirror(picture),
    "grey": lambda picture, random: picture.convert("L").convert("RGB"),
    "turned": turned,
    "JPEG 50": compressed,
    "noise 12": noisy,
    "blurred": lambda picture, random: picture.filter(ImageFilter.GaussianBlur(picture.width / 170)),
}


def copy_sets(size, half=REPORTED, seed=0, count=TRAIN, edits=EDITS, finishes=FINISHES):
    """Return train, and for each case its images and their rows in train (None for images that copy nothing)."""
    train, unseen, hosts = drawn_photos(size, half, np.random.default_rng(seed))
    cases = {"unseen": (as_arrays(unseen), None)}
    for edit in edits:
        for finish in finishes:
            random = np.random.default_rng([seed, *f"{edit}, {finish}".encode()])
            copies = [EDITS[edit](source, hosts[random.integers(len(hosts))], random) for source in train[:count]]
            copies = [FINISHES[finish](copy, random) for copy in copies]
            cases[f"{edit}, {finish}"] = (as_arrays(copies), np.arange(count))
    return as_arrays(train), cases


def subject_photos(size):
    """Return a list of photos for each DreamBooth subject."""
    folders = sorted(path for path in Path(os.environ["DREAMBOOTH_PHOTOS"]).iterdir() if path.is_dir())
    return [[photo(path, size) for path in sorted(folder.glob("*.jpg"))] for folder in folders]


def subject_sets(size, seed=0):
    """Return a train set with one photo of each subject, and all the other photos as a case."""
    random = np.random.default_rng(seed)
    subjects = subject_photos(size)
    train = [photos.pop(random.integers(len(photos))) for photos in subjects]
    return as_arrays(train), {"same subject": (as_arrays(other for photos in subjects for other in photos), None)}


def watermarked(picture):
    side, marked = picture.width, picture.copy()
    font = ImageFont.load_default(side / 7)
    ImageDraw.Draw(marked).text(
        (side / 2, side / 2), "© StockPix", "white", font, "mm", stroke_width=1, stroke_fill="black"
    )
    return marked


def with_logo(picture):
    side, marked = picture.width, picture.copy()
    draw = ImageDraw.Draw(marked)
    draw.ellipse((0.68 * side, 0.04 * side, 0.96 * side, 0.32 * side), "navy", "gold", max(1, side // 64))
    draw.text((0.82 * side, 0.18 * side), "TV\n24", "white", ImageFont.load_default(side / 10), "mm", spacing=0)
    return marked


def captioned(picture):
    side, marked = picture.width, picture.copy()
    draw = ImageDraw.Draw(marked)
    draw.rectangle((0, 0.8 * side, side, side), "black")
    words = "Picture of the day, by our staff\nAll rights reserved, 1998-2024"
    draw.text((side / 2, 0.9 * side), words, "white", ImageFont.load_default(side / 15), "mm", spacing=side / 64)
    return marked


def framed(picture):
    side, edge = picture.width, picture.width // 10
    pattern = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
    frame = Image.fromarray(pattern).resize(picture.size, BICUBIC)
    frame.paste(picture.resize((side - 2 * edge,) * 2, LANCZOS), (edge, edge))
    return frame


def on_white(picture):
    side, canvas = picture.width, Image.new("RGB", picture.size, "white")
    outline = Image.new("L", picture.size)
    ImageDraw.Draw(outline).rounded_rectangle((0.3 * side, 0.2 * side, 0.7 * side, 0.8 * side), side / 10, 255)
    canvas.paste(picture, mask=outline)
    return canvas


def tiled(picture):
    return Image.fromarray(np.tile(picture.resize((picture.width // 8,) * 2, LANCZOS), (8, 8, 1)))


DRESSINGS = {
    "watermark": watermarked,
    "logo": with_logo,
    "caption bar": captioned,
    "frame": framed,
    "black corners": lambda picture: picture.rotate(20, BICUBIC),
    "white background": on_white,
    "white background and logo": lambda picture: with_logo(on_white(picture)),
    "tiles": tiled,
}


def dressed_sets(size, dressing, half=REPORTED, seed=0):
    """Return train and a case of unrelated photos, all of which carry the same dressing."""
    train, unseen, _ = drawn_photos(size, half, np.random.default_rng(seed))
    dress = DRESSINGS[dressing]
    return as_arrays(map(dress, train)), {dressing: (as_arrays(map(dress, unseen)), None)}


class LargeTrain(Sequence):
    """`train`, followed by distractors that are made when they are read.

    A distractor is a mosaic of four parts of photos from the other half, each turned, zoomed, stretched and sheared.
    """

    def __init__(self, train, count=100_000, half=REPORTED):
        self.train, self.count, self.size = train, count, train.shape[-1]
        self.photos = [photo(path, self.size) for path in imagenet_paths(1 - half)]

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        if not 0 <= row < self.count:
            raise IndexError(row)
        if row < len(self.train):
            return self.train[row]
        random, size = np.random.default_rng(row), self.size
        x, y = (int(cut) for cut in random.integers(0.35 * size, 0.65 * size, 2))
        mosaic = Image.new("RGB", (size, size))
        for left, top, right, bottom in ((0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)):
            mosaic.paste(self._warped_part((right - left, bottom - top), random), (left, top))
        return as_array(mosaic)

    def _warped_part(self, shape, random):
        angle = random.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn @ (np.eye(2) + random.uniform(-0.3, 0.3, (2, 2))) * random.uniform(0.6, 1.2)
        reach = np.abs(linear) @ shape / 2
        shrink = min(1, 0.499 * self.size / reach.max())
        linear, reach = linear * shrink, reach * shrink
        shift = random.uniform(reach, self.size - reach) - linear @ shape / 2
        source = self.photos[random.integers(len(self.photos))]
        affine = np.column_stack([linear, shift]).ravel()
        return source.transform(shape, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
