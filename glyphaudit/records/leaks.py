"""Test images, or their scenes, where a model could learn from them."""

from glyphaudit.records.findings import Finding, counted
from glyphaudit.records.history import History
from glyphaudit.records.kinds import Dataset, ModelRecord, Start, Train
from glyphaudit.records.overlap import ImageIndex, tolerance_for
from glyphaudit.records.record import Record


def find_leaks(history: History, images: ImageIndex, dataset: Record[Dataset]) -> tuple[list[Finding], list[str]]:
    """The leaks of this dataset's splits, and a note on every other overlap."""
    datasets = history.of_kind(Dataset)
    groupings = [each.body for each in datasets]
    tolerance, splits = tolerance_for(history, dataset), dataset.body.splits
    learnt_from = {dataset.id} | {used for start in history.of_kind(Start) for used in start.body.uses}
    learnt_from |= {record.body.dataset or "" for record in history if isinstance(record.body, Train | ModelRecord)}
    findings, notes = [], []

    if "val" in splits:
        pair = f"val and train of {dataset.name!r}"
        if (overlap := images.overlap(splits["val"].manifest, splits["train"].manifest)).shared:
            notes.append(f"The {pair} share {overlap}.")
        if groups := images.shared_groups(splits["val"], splits["train"], groupings):
            findings.append(Finding("val-leaked", _group_leak(pair, groups)))
    if not (test := splits.get("test")):
        return findings, notes

    for other in datasets:
        for name, split in other.body.splits.items():
            if name == "test" and other is dataset:
                continue
            pair = f"test of {dataset.name!r} and {name} of {other.name!r}"
            pair += "" if other is dataset or other.name != dataset.name else f" ({other.id[:8]})"
            overlap, matters = images.overlap(test.manifest, split.manifest), other.id in learnt_from and name != "test"
            if matters and name == "train" and overlap.exceeds(tolerance):
                message = f"The {pair} share {overlap}, over the tolerance of {tolerance:.1%}."
                findings.append(Finding("test-leaked", f"{message} Train on data without them."))
            elif overlap.shared:
                counts = " Any use of it is a touch." if overlap.exceeds(tolerance) else ""
                notes.append(f"The {pair} share {overlap}.{counts}")
            if matters and (groups := images.shared_groups(test, split, groupings)):
                findings.append(Finding("test-leaked", _group_leak(pair, groups)))
    return findings, notes


def _group_leak(pair: str, groups: list[str]) -> str:
    listed = ", ".join(map(repr, groups[:5])) + (", ..." if len(groups) > 5 else "")
    return f"The {pair} share {counted(len(groups), 'group')} ({listed}). Keep each group in one split."
