"""Are the samples copies of train images?"""

import math

from glyphaudit.evaluation.comparison import Comparison
from glyphaudit.evaluation.figures.reading import Details, Reading, figure
from glyphaudit.evaluation.inconclusive import Inconclusive, attempt
from glyphaudit.evaluation.resampling import LEAST_GROUPS, NO_SPREAD, deviation
from glyphaudit.metrics.copies import calibrate
from glyphaudit.metrics.copying import data_copying_from_distances
from glyphaudit.metrics.rows import Array


def _searched(c: Comparison) -> tuple[dict[str, int], Details]:
    screen, details = c.training.screen, Details()
    if screen.skipped:
        details["not_searched"] = f"{screen.skipped} of the earlier train splits, whose images have another shape"
    return {"samples": len(c.samples), "train": len(screen)}, details


@figure("memorization.protocol_rate")
def protocol_rate(c: Comparison) -> Reading:
    pairs, (sizes, details) = c.training.pairs, _searched(c)
    close = pairs.within_epsilon(c.samples.to_train)

    def real() -> float:
        sizes["held_out"] = len(c.reference.unseen)
        return float(pairs.within_epsilon(c.reference.unseen.to_train).mean())

    return Reading(
        float(close.mean()),
        lambda: c.samples.error_of_mean(close),
        real,
        sizes,
        details | pairs.epsilon_details | {"percentile": c.contract.percentile},
        share_of=c.samples.images.group_count,
        qualifier=None if pairs.exact else "estimate",
    )


@figure("memorization.rate")
def rate(c: Comparison) -> Reading:
    if cause := attempt(lambda: c.reference.calibration)[1]:
        raise Inconclusive(f"{cause} {c.identical_in_words}.")
    calibration, unseen, matches = c.reference.calibration, c.reference.calibration_set, c.samples.matches
    flags, (sizes, details) = calibration.flags(matches), _searched(c)
    sizes["calibration"] = calibration.n
    details |= {
        "features": c.contract.memorization_features,
        "calibrated_on": unseen.images.name,
        "threshold": calibration.threshold,
        "flagged": int(flags.sum()),
        "identical": int(matches.identical.sum()),
        "duplicates_left_out": calibration.duplicates,
    }

    def error() -> float:
        """The threshold is a draw too, so each half-sample sets its own."""
        halves = zip(unseen.halves, c.samples.halves, strict=True)
        return deviation(calibrate(unseen.matches[real]).flags(matches)[half].mean() for real, half in halves)

    trials = c.samples.images.group_count
    return Reading(float(flags.mean()), error, lambda: calibration.rate, sizes, details, share_of=trials)


@figure("memorization.data_copying")
def data_copying(c: Comparison) -> Reading:
    unseen, (sizes, details) = c.reference.unseen, _searched(c)
    for view in (unseen, c.samples):
        view.images.require(LEAST_GROUPS, "A rank statistic")
    real_cells, sample_cells = (c.training.cells.assign(view.projected) for view in (unseen, c.samples))

    def statistic(real: Array | slice, samples: Array | slice) -> float:
        return data_copying_from_distances(
            real=unseen.to_train_features[real],
            generated=c.samples.to_train_features[samples],
            real_cells=real_cells[real],
            generated_cells=sample_cells[samples],
        )

    def error() -> float:
        """A Z score grows with the root of the count, so a half-sample's is √2 too small."""
        spread = deviation(map(statistic, unseen.halves, c.samples.halves))
        real, samples = unseen.to_train_features, c.samples.to_train_features
        if samples.max() < real.min() or real.max() < samples.min():  # then only the cells' sizes vary
            raise Inconclusive(NO_SPREAD)
        return math.sqrt(2) * spread

    sizes["held_out"], details["features"] = len(unseen), c.contract.memorization_features
    return Reading(statistic(slice(None), slice(None)), error, lambda: 0.0, sizes, details)
