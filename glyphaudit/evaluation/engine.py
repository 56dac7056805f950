"""The engine: verified inputs and a contract in, figures and verdicts out.

Whatever can be refused is refused when the engine is made, before any test image is read. From then on, what the
inputs do not allow is a missing value with a cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glyphaudit.data.images import ImageSet
from glyphaudit.data.transform import apply_transform
from glyphaudit.errors import InputError
from glyphaudit.evaluation.assessment import assess
from glyphaudit.evaluation.cache import Cache
from glyphaudit.evaluation.cohort import Cohort
from glyphaudit.evaluation.comparison import Comparison
from glyphaudit.evaluation.duplicates import near_duplicates
from glyphaudit.evaluation.evidence import CopyTable, copy_table, gather_evidence
from glyphaudit.evaluation.faults import plant_faults
from glyphaudit.evaluation.features import Features
from glyphaudit.evaluation.inconclusive import attempt
from glyphaudit.evaluation.likelihood import ModelLikelihood
from glyphaudit.evaluation.networks import load_network
from glyphaudit.evaluation.reference import Reference
from glyphaudit.evaluation.shapes import conform, mismatch
from glyphaudit.evaluation.stand_ins import SAMPLE_SET
from glyphaudit.evaluation.training import Training
from glyphaudit.progress import stage
from glyphaudit.records.base import SplitName, digest_of
from glyphaudit.records.contract import Contract
from glyphaudit.records.results import NearDuplicates, PlantedFaults, Result
from glyphaudit.store.verified import Verified

__all__ = ["Cache", "Engine", "Entry", "ModelLikelihood", "Outcome"]

PROBE_IMAGES = 4


@dataclass(frozen=True)
class Entry:
    name: str
    samples: Verified[ImageSet]
    likelihood: ModelLikelihood | None = None


@dataclass(frozen=True)
class Outcome:
    results: list[Result]  # in the entries' order
    near_duplicates: list[NearDuplicates]
    copy_tables: list[CopyTable | None]


class Engine:
    def __init__(
        self,
        contract: Contract,
        *,
        train: Verified[ImageSet],
        val: Verified[ImageSet] | None,
        entries: Sequence[Entry],
        earlier_training: Sequence[Verified[ImageSet]] = (),
        cache: Cache | None = None,
    ) -> None:
        _require_verified(train, *([] if val is None else [val]), *earlier_training, *(e.samples for e in entries))
        self._contract, self._cache, self._entries = contract, cache, entries
        self._verified = {"train": train, "val": val}
        self._earlier = earlier_training
        self._train_images = apply_transform(train.value, contract.transform)
        self._shape = self._train_images.pixels.shape[1:]
        self._val_images = None if val is None else self._real_images(val, "val")
        self._sample_images = [self._samples_of(entry) for entry in entries]
        networks = {str(name): load_network(name, source) for name, source in contract.networks_used.items()}
        self._features = Features(networks, cache)
        self.networks = {name: network.sha256 for name, network in networks.items()}

    def probe(self, likelihood: ModelLikelihood) -> list[float]:
        """The callbacks' outputs on a few train images, by which a replay recognises them."""
        train = self._training.train
        images = train.take(np.arange(min(PROBE_IMAGES, len(train))))
        errors = likelihood.squared_errors(images).tolist() if likelihood.reconstruct else []
        return [*likelihood.scores(images).tolist(), *errors]

    def run(self, split: SplitName, evaluated: Verified[ImageSet]) -> Outcome:
        _require_verified(evaluated)
        reference = Reference(self._training, split, self._evaluated(split, evaluated), self._val)
        results, tables = [], []
        for entry, images in zip(self._entries, self._sample_images, strict=True):
            with stage("evaluating"):
                samples = Cohort.of(images, SAMPLE_SET, self._contract.seed, self._content(entry.samples))
                comparison = Comparison(reference, samples, entry.likelihood)
                result = assess(entry.name, comparison)
                results.append(result.model_copy(update={"evidence": gather_evidence(comparison, result.figures)}))
                rate = result.figures.get("memorization.rate")
                tables.append(copy_table(comparison) if rate and rate.value is not None else None)
        with stage("near-duplicates"):
            return Outcome(results, attempt(lambda: near_duplicates(reference))[0] or [], tables)

    def planted_faults(self) -> PlantedFaults:
        return plant_faults(self._training, self._val)

    @cached_property
    def _training(self) -> Training:
        train = self._verified["train"]
        assert train is not None
        cohort = Cohort.of(self._train_images, "train", self._contract.seed, self._content(train))
        return Training(
            self._contract, cohort, self._features, list(map(self._earlier_cohort, self._earlier)), self._cache
        )

    @cached_property
    def _val(self) -> Cohort | None:
        val = self._verified["val"]
        if val is None or self._val_images is None:
            return None
        return Cohort.of(self._val_images, "val", self._contract.seed, self._content(val))

    def _evaluated(self, split: SplitName, images: Verified[ImageSet]) -> Cohort:
        known = self._verified.get(split)
        if known is not None and known.digest == images.digest:
            return self._val if split == "val" and self._val else self._training.train
        return Cohort.of(self._real_images(images, split), split, self._contract.seed)

    def _earlier_cohort(self, images: Verified[ImageSet]) -> Cohort | None:
        transformed, _ = attempt(lambda: apply_transform(images.value, self._contract.transform))
        fitting = None if transformed is None else conform(transformed, self._shape)
        return None if fitting is None else Cohort.of(fitting, "train", self._contract.seed, self._content(images))

    def _real_images(self, images: Verified[ImageSet], split: str) -> ImageSet:
        transformed = apply_transform(images.value, self._contract.transform)
        fitting = conform(transformed, self._shape)
        if fitting is None:
            raise mismatch(f"The {split} split", transformed.pixels.shape[1:], self._shape)
        return fitting

    def _samples_of(self, entry: Entry) -> ImageSet:
        images, agreed = entry.samples.value, self._contract.samples
        if agreed is not None and len(images.pixels) != agreed:
            raise InputError(
                f"The sample set {entry.name!r} holds {len(images.pixels):,} images, and the contract fixes "
                f"{agreed:,}. Generate that many, or record another contract."
            )
        fitting = conform(images, self._shape)
        if fitting is None:
            raise mismatch(f"The sample set {entry.name!r}", images.pixels.shape[1:], self._shape)
        return fitting

    def _content(self, images: Verified[ImageSet]) -> str:
        return f"{images.digest}/{digest_of(self._contract.transform)}/{self._shape}"


def _require_verified(*inputs: object) -> None:
    for value in inputs:
        if not isinstance(value, Verified):
            raise TypeError(f"The engine takes only Verified values, not {type(value).__name__}.")
