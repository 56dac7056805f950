"""Near-duplicates across splits: a leak that digests cannot see."""

from glyphaudit.evaluation.reference import Reference
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.records.results import NearDuplicates

NEAR = 0.1  # of train's mean pair distance


def near_duplicates(reference: Reference) -> list[NearDuplicates]:
    unseen, reach = reference.unseen, NEAR * reference.training.pairs.mean
    distances = {"train": unseen.to_each_train[0]}
    if reference.split == "test" and reference.other:
        distances["val"] = nearest_neighbours(unseen.images.points, reference.other.images.points)[0][:, 0]
    rule = f"within distance {reach:.3g}, which is {NEAR:.0%} of the mean distance between two train images"
    return [
        NearDuplicates(
            split=unseen.images.name, of=of, count=int((nearest <= reach).sum()), total=len(unseen), rule=rule
        )
        for of, nearest in distances.items()
    ]
