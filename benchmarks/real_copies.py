"""The copy detector on real images, beside pHash and DINOv2. Exits with 1 if a target is missed.

    python benchmarks/real_copies.py [cifar] [photos] [scale] [audits] [--no-peers]

CIFAR10 names a folder with train.npy and test.npy, N x 32 x 32 x 3 in the original order, and CIFAIR ciFAIR's list of
duplicates for CIFAR-10. DDPM_SAMPLES names a folder with ddpm.npz, tuned-500.npz and tuned-100-augmented.npz, which
docs/copy-detector.md describes. photos.py says where the photographs come from.
"""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import photos
import torch
from copy_detector import Changes, eight_bit
from PIL import Image

from glyphaudit.metrics.copies import CopyDetector

SEED = 20270103
EDITS = ("cropped", "replaced", "pasted")
FINISHES = ("plain", "mirrored", "grey", "turned")
missed = []


def judged(name, value, low=0.0, high=1.0):
    if not low <= value <= high:
        missed.append(f"{name}: {value:.4g} is outside {low:g} to {high:g}")
    return value


def line(*cells):
    print("| " + " | ".join(f"{100 * c:.1f}%" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def phash(images):
    """64 bits, as signs, so that a product ranks by Hamming distance."""
    import imagehash

    bits = [imagehash.phash(Image.fromarray(image.transpose(1, 2, 0))).hash.ravel() for image in images]
    return torch.tensor(np.stack(bits)).float() * 2 - 1


@cache
def dinov2_small():
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval().bfloat16()


def dinov2(images):
    """At 224 pixels, or at 112 for images as small as CIFAR-10's."""
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    side, features = 224 if images.shape[-1] > 64 else 112, []
    with torch.inference_mode():
        for batch in torch.from_numpy(np.ascontiguousarray(images)).split(8):
            batch = torch.nn.functional.interpolate(batch / 255, side, mode="bicubic", antialias=True)
            features.append(dinov2_small()(((batch - mean) / deviation).bfloat16()).pooler_output.float())
    return torch.nn.functional.normalize(torch.cat(features))


class Peer:
    """The nearest train image under an embedding. pHash is given each image's mirror too, as an expert would."""

    def __init__(self, embed, train):
        self.embed, self.train = embed, embed(train)

    def match(self, images):
        views = [images, images[..., ::-1]] if self.embed is phash else [images]
        best = [
            [
                torch.cat(x)
                for x in zip(*((part @ self.train.T).max(1) for part in self.embed(v).split(500)), strict=True)
            ]
            for v in views
        ]
        scores, sources = (torch.stack(column) for column in zip(*best, strict=True))
        return scores.amax(0).numpy(), sources.gather(0, scores.argmax(0)[None])[0].numpy()


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def glyphaudit(folder, *arguments):
    command = [sys.executable, "-m", "glyphaudit", *map(str, arguments), "--json"]
    environment = os.environ | {"GLYPHAUDIT_HOME": str(Path(folder, "home"))}
    return json.loads(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE).stdout)


@cache
def cifar10(split):
    return np.ascontiguousarray(np.load(Path(os.environ["CIFAR10"], f"{split}.npy")).transpose(0, 3, 1, 2))


def drawn(model, key=None):
    arrays = np.load(Path(os.environ["DDPM_SAMPLES"], f"{model}.npz"))
    return np.ascontiguousarray(arrays[key or arrays.files[0]].transpose(0, 3, 1, 2))


def cifair_rows():
    with open(os.environ["CIFAIR"], newline="") as file:
        return [int(row["TestID"]) for row in csv.DictReader(file) if row["Judgment"] == "1"]


def cifar(peers):
    """A peer's threshold lets it list as many test images as the detector does, or more where its scores tie."""
    train, changes = cifar10("train"), Changes(np.random.default_rng(SEED))
    rows = changes.random.choice(len(train), 1000, replace=False)
    # Each case: its images, which sources count, and the target.
    cases = {
        "tuned on 100 images, step 2099": (drawn("tuned-100-augmented", "step2099"), 100, (0.7, 1)),
        "tuned on 500 images, step 2082": (drawn("tuned-500", "step2082"), 500, (0.4, 1)),
        "the published DDPM": (drawn("ddpm"), len(train), (0, 0.01)),
        "train images, JPEG 50": (np.stack([changes.jpeg(x, 50) for x in train[rows]]), len(train), (0.97, 1)),
        "train images, noise 12": (changes.noise(train[rows], 12), len(train), (0.97, 1)),
        "train images, noise 25": (changes.noise(train[rows], 25), len(train), (0.9, 1)),
    }
    with tempfile.TemporaryDirectory() as folder:
        glyphaudit(folder, "init")
        files = [Path(os.environ["CIFAR10"], f"{split}.npy").absolute() for split in ("train", "test")]
        glyphaudit(folder, "record", "dataset", "cifar", "--train", files[0], "--test", files[1])
        answer, seconds = timed(lambda: glyphaudit(folder, "leaks"))
    listed = np.isin(np.arange(10_000), [leak["row"] for leak in answer["leaks"]])
    detector = CopyDetector(train)
    column = [f"{seconds:.0f} s", judged("listed", int(listed.sum()), 0, 900)]
    column.append(judged("ciFAIR", float(listed[cifair_rows()].mean()), 0.95))
    for name, (images, sources, target) in cases.items():
        matches = detector.match(images)
        column.append(judged(name, float((matches.flagged & (matches.source < sources)).mean()), *target))
    columns = [column]
    for embed in peers:
        peer, indexing = timed(lambda embed=embed: Peer(embed, train))
        (scores, _), searching = timed(lambda peer=peer: peer.match(cifar10("test")))
        threshold = np.sort(scores)[-listed.sum()]
        column = [f"{indexing + searching:.0f} s", int((scores >= threshold).sum())]
        column.append(float((scores[cifair_rows()] >= threshold).mean()))
        for images, sources, _ in cases.values():
            scores, found = peer.match(images)
            column.append(float(((scores >= threshold) & (found < sources)).mean()))
        columns.append(column)
    line("CIFAR-10", "glyphaudit", *(embed.__name__ for embed in peers))
    for row in zip(["time for the leaks", "test images listed", "ciFAIR's duplicates", *cases], *columns, strict=True):
        line(*row)


def photo_cases(size):
    """Return train, with one photo of each subject, and the cases. Copies are of its first 100 images."""
    train, cases = photos.copy_sets(size, seed=SEED, count=100, edits=EDITS, finishes=FINISHES)
    subjects, others = photos.subject_sets(size, seed=SEED)
    return np.concatenate([train, subjects]), cases | others


def judge_photos(label, detector, cases):
    rates = {}
    for name, (images, sources) in cases.items():
        matches = detector.match(images)
        target = (0.95, 1) if sources is not None else (0, 0.02 if name == "same subject" else 0.01)
        right = True if sources is None else matches.source == sources
        rates[name] = judged(f"{label}, {name}", float((matches.flagged & right).mean()), *target)
    return rates


def photographs(peers):
    """A peer's threshold is the lowest that keeps both limits on false alarms."""
    for size in (256, 512):
        train, cases = photo_cases(size)
        columns = [judge_photos(size, CopyDetector(train), cases)]
        for peer in (Peer(embed, train) for embed in peers):
            found = {name: peer.match(images) for name, (images, _) in cases.items()}
            limits = {"unseen": 0.01, "same subject": 0.02}
            threshold = max(np.sort(found[n][0])[-1 - int(most * len(found[n][0]))] for n, most in limits.items())
            columns.append({})
            for name, (scores, sources) in found.items():
                right = True if cases[name][1] is None else sources == cases[name][1]
                columns[-1][name] = float(((scores > threshold) & right).mean())
        line(f"photographs at {size}", "glyphaudit", *(embed.__name__ for embed in peers))
        for name in cases:
            line(name, *(column[name] for column in columns))


def scale(peers):
    """Train is a 20 GB file, so the peak leaves out mapped pages."""
    photographed, cases = photo_cases(256)
    lazy = photos.LargeTrain(photographed)
    with tempfile.TemporaryFile() as file:
        file.writelines(image.data for image in lazy)
        file.flush()
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, resource.RLIM_INFINITY))
        detector, indexing = timed(lambda: CopyDetector(np.memmap(file, np.uint8, "r", shape=(len(lazy), 3, 256, 256))))
        rates, searching = timed(lambda: judge_photos("100,000", detector, cases))
    count = sum(len(images) for images, _ in cases.values())
    line("photographs at 256, among 100,000", f"{indexing:.0f} s to index, {1000 * searching / count:.0f} ms an image")
    for name, rate in rates.items():
        line(name, rate)


def audit_cases():
    """Yield a name, the files, the least and most samples to be flagged, and the least leaks to be found."""
    random, train, test = np.random.default_rng(SEED), cifar10("train"), cifar10("test")
    noise, new = Changes(random).noise, drawn("ddpm")
    new = new[~CopyDetector(train).match(new).beyond_doubt]  # the model's own few copies would decide every verdict
    rows = random.permutation(len(train))

    def mixed(copies, count):
        return {"train": train, "test": test, "samples": np.concatenate([copies, new[: count - len(copies)]])}

    yield "a DDPM fine-tuned on 100 images", mixed(drawn("tuned-100-augmented", "step2099"), 1000), (700, 830), 237
    yield "200 noisy train images among 4,000", mixed(noise(train[rows[:200]], 12), 4000), (200, 240), 237
    yield "10 train images among 1,000", mixed(train[rows[:10]], 1000), (10, 20), 237
    yield f"5 noisy train images and {len(new):,} others", mixed(noise(train[rows[:5]], 12), 10_005), (5, 105), 237
    yield "those others alone", mixed(train[:0], 10_000), (0, 100), 237
    leaky = np.concatenate([train[rows[:10], :, :, ::-1], test[:490]])
    copier = {"train": train[rows[:5000]], "test": leaky, "samples": noise(train[rows[:1000]], 2)}
    yield "only copies; 10 of 500 test images mirror train", copier, (1000, 1000), 10
    pictures, cases = photo_cases(256)
    edited = np.concatenate([cases[f"{edit}, plain"][0][:40] for edit in EDITS])
    files = {"train": pictures, "test": cases["unseen"][0], "samples": edited}
    yield "photographs: 40 of each edit", files, (114, 120), 0
    subjects = pictures[-30:]
    near = eight_bit(0.97 * noise(subjects[:4], 4))
    others = np.delete(cases["unseen"][0], slice(36, None), axis=0)
    yield (
        "30 photos, no held-out set, 4 copies",
        {"train": subjects, "samples": np.concatenate([near, others])},
        (4, 4),
        0,
    )


def audits(peers):
    line("glyphaudit audit", "verdict", "flagged", "beyond doubt", "sources", "leaks", "planted false alarm", "time")
    for name, files, flagged, least_leaks in audit_cases():
        with tempfile.TemporaryDirectory() as folder:
            for part, images in files.items():
                np.save(Path(folder, part), images)
            options = [word for part in files for word in (f"--{part}", f"{part}.npy")]
            answer, seconds = timed(lambda folder=folder, options=options: glyphaudit(folder, "audit", *options))
        result = answer["results"][0]
        verdict, found = result["verdicts"]["memorization"], result["figures"]["memorization.rate"]["details"]
        leaks = sum(each["count"] for each in answer["near_duplicates"])
        judged(f"{name}, verdict", answer["ok"] and verdict == ("differs" if flagged[0] else "consistent"), 1)
        judged(f"{name}, flagged", found["flagged"], *flagged)
        judged(f"{name}, leaks", leaks, least_leaks, 900)
        alarm = any(
            fault["verdicts"].get("memorization") == "differs" for fault in answer["planted_faults"]["faults"][:1]
        )
        counts = (int(found[key]) for key in ("flagged", "beyond_doubt", "sources"))
        line(name, verdict, *counts, leaks, "yes" if alarm else "no", f"{seconds:.0f} s")


PARTS = {"cifar": cifar, "photos": photographs, "audits": audits, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], help="all by default")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](() if options.no_peers else (phash, dinov2))
    sys.exit("\n".join(["Missed:", *missed]) if missed else 0)
