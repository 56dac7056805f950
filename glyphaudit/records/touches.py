"""Counting touches: the times that test images reached something that also saw a model or its samples.

The count goes by pixels and contents alone. What a record says of itself (`replay_of`, a split's name) is not believed.
"""

from dataclasses import dataclass, field

from glyphaudit.errors import InputError, Refused
from glyphaudit.records.access import Participant, Plan
from glyphaudit.records.files import Images
from glyphaudit.records.history import History
from glyphaudit.records.kinds import Access, Body, Dataset, Evaluate, Planned, Train
from glyphaudit.records.overlap import ImageIndex, tolerance_for
from glyphaudit.records.record import Record


@dataclass
class Touch:
    record: Record[Body]  # an access; or a step that used images which were registered as test only later
    replays: list[Record[Body]] = field(default_factory=list)

    @property
    def plan(self) -> Plan | None:
        return self.record.body.plan if isinstance(self.record.body, Planned) else None

    @property
    def participant(self) -> Participant | None:
        return self.plan.participant if self.plan else None

    def is_by(self, participant: Participant | None) -> bool:
        """A custodian counts each participant apart, and apart from their own use."""
        if self.participant and participant:
            return self.participant.is_same(participant)
        return self.participant is participant

    def is_replayed_by(self, plan: Plan) -> bool:
        return self.plan is not None and self.is_by(plan.participant) and plan.replays(self.plan)

    def evaluations(self, history: History) -> list[Record[Evaluate]]:
        ids = {record.id for record in (self.record, *self.replays)}
        return [record for record in history.of_kind(Evaluate) if record.id in ids or record.body.access in ids]


def with_test(history: History) -> list[Record[Dataset]]:
    return [dataset for dataset in history.of_kind(Dataset) if "test" in dataset.body.splits]


def reached_by(history: History, images: ImageIndex, manifests: list[str]) -> list[Record[Dataset]]:
    """The datasets whose test split is, to more than the tolerance, among these sets of images."""
    return [dataset for dataset in with_test(history) if _reaches(images, manifests, *_target(history, dataset))]


def split_for_training(history: History, images: ImageIndex, dataset: Record[Dataset], name: str) -> Images:
    """Train or val, for a program to hold. Never test, under either name."""
    split = next((split for known, split in dataset.body.splits.items() if known == name), None)
    if name == "test" or (split and name == "val" and reached_by(history, images, [split.manifest])):
        what = "The test split" if name == "test" else "This val split holds test images, so it"
        raise Refused(f"{what} is not for training. Only `evaluate` reads it, once.", "test-refused")
    if not split:
        raise InputError(
            f"Dataset {dataset.name!r} has no {name!r} split. Record it again with one, or with a holdout."
        )
    return split


def count_touches(history: History, images: ImageIndex, dataset: Record[Dataset]) -> list[Touch]:
    test, tolerance = _target(history, dataset)
    return fold_replays([record for record in history if _reaches(images, _held_out(history, record), test, tolerance)])


def fold_replays(uses: list[Record[Body]]) -> list[Touch]:
    touches: list[Touch] = []
    for record in uses:
        plan = Touch(record).plan
        if first := next((touch for touch in touches if plan and touch.is_replayed_by(plan)), None):
            first.replays.append(record)
        else:
            touches.append(Touch(record))
    return touches


def _target(history: History, dataset: Record[Dataset]) -> tuple[str, float]:
    return dataset.body.splits["test"].manifest, tolerance_for(history, dataset)


def _reaches(images: ImageIndex, manifests: list[str], test: str, tolerance: float) -> bool:
    return any(images.is_same_data(manifest, test, tolerance) for manifest in manifests)


def _held_out(history: History, record: Record[Body]) -> list[str]:
    body = record.body
    if isinstance(body, Access) or (isinstance(body, Evaluate) and not body.access and not body.answer):
        return [split.manifest for split in body.plan.held_out]
    if isinstance(body, Train):
        val = history[body.dataset].body.splits.get("val")
        return [val.manifest] if val and val.manifest in body.run.splits_read else []
    return []
