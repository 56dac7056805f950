"""Was the test split touched exactly once, and how well is that known?"""

from dataclasses import dataclass, field
from typing import Literal

from glyphaudit.records.custody import Answer
from glyphaudit.records.findings import Finding, counted
from glyphaudit.records.history import History
from glyphaudit.records.kinds import Access, Dataset, Evaluate, Generate, ModelRecord, Note, Train
from glyphaudit.records.leaks import find_leaks
from glyphaudit.records.lineage import steps_behind
from glyphaudit.records.overlap import ImageIndex, tolerance_for
from glyphaudit.records.record import Record
from glyphaudit.records.touches import Touch, count_touches, fold_replays, reached_by, with_test

Level = Literal["declared", "watched", "custodian"]

# Weakest first.
NOT_EXCLUDED: dict[Level, str] = {
    "declared": "Only uses through glyphaudit are counted. A script or a person could have read the images unseen.",
    "watched": (
        "Only Python's own file opens in the steps behind the result were watched. A copy of the images, a native "
        "reader, a run outside the ledger or an author who means to cheat would not be seen."
    ),
    "custodian": "The author could have had the images from elsewhere, or could be working with the custodian.",
}


@dataclass
class TestSplitUse:
    """All that is known of the use of one test split."""

    __test__ = False

    dataset: str
    touches: list[Touch]
    level: Level = "declared"
    level_reason: str = ""  # why it is no higher
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    counted_by_custodian: int = 0  # includes answers that the author never accepted

    @property
    def count(self) -> int:
        return max(len(self.touches), self.counted_by_custodian)


def judge_dataset(history: History, images: ImageIndex, dataset: Record[Dataset]) -> TestSplitUse:
    use = TestSplitUse(dataset.body.name, count_touches(history, images, dataset))
    use.findings, use.notes = find_leaks(history, images, dataset)
    _check_count(history, use)
    opened = _check_openings(history, images, dataset, use)
    use.level_reason = "A step opened a test file." if opened else _why_not_watched(history, use)
    if not use.level_reason:
        use.level, use.level_reason = "watched", "No custodian held the split."
    return use


def judge_answers(history: History, custodians: frozenset[str]) -> list[TestSplitUse]:
    """One entry for each test split that a custodian answered about."""
    by_split: dict[str, list[Record[Evaluate]]] = {}
    for record in history.of_kind(Evaluate):
        if record.body.answer:
            by_split.setdefault(record.body.plan.splits["test"].manifest, []).append(record)
    uses = []
    for records in by_split.values():
        answers = [Answer.open((record.body.answer or "").encode()) for record in records]
        use = TestSplitUse(records[0].body.data.name, fold_replays(list(records)))
        use.counted_by_custodian = max(answer.touches for answer in answers)
        if use.count > 1:
            message = f"The custodian's test split of {use.dataset!r} was touched {use.count} times for this author."
            use.findings.append(Finding("touched-again", message))
        use.findings += [Finding("test-leaked", leak) for leak in dict.fromkeys(x for a in answers for x in a.leaks)]
        signers = {answer.signer for answer in answers}
        if not signers.isdisjoint(history.public_keys):
            use.level_reason = "The answer was signed by a key of the author's own ledger."
            use.findings.append(Finding("not-a-custodian", use.level_reason))
        elif signers <= custodians:
            use.level = "custodian"
        else:
            use.level_reason = f"The answer is signed by {', '.join(sorted(signers))}, which --custodian did not name."
        uses.append(use)
    return uses


def datasets_to_judge(history: History, images: ImageIndex) -> list[Record[Dataset]]:
    """Each test split once: those that were evaluated, then the current ones that hold other images."""
    evaluated = {access.body.plan.dataset for access in history.of_kind(Access) if access.body.plan.split == "test"}
    chosen = [dataset for dataset in with_test(history) if dataset.id in evaluated]
    current = {dataset.name: dataset for dataset in history.of_kind(Dataset)}
    for dataset in with_test(history):
        if dataset.id not in evaluated and current[dataset.name] is dataset:
            same = reached_by(history, images, [dataset.body.splits["test"].manifest])
            if not any(other in chosen for other in same):
                chosen.append(dataset)
    return chosen


def models_seen_by_val(history: History, touch: Touch) -> int:
    """How many models were scored on val before this touch: each was a chance to pick a lucky one."""
    return len(
        {
            candidate.model.identity
            for record in history.of_kind(Evaluate)
            if record.body.plan.split == "val" and history.precedes(record.id, touch.record.id)
            for candidate in record.body.plan.candidates
        }
    )


def _check_count(history: History, use: TestSplitUse) -> None:
    split = f"The test split of {use.dataset!r}"
    if not use.touches:
        use.findings.append(Finding("untouched", f"{split} has not been evaluated: zero touches is not one."))
    for index, touch in enumerate(use.touches):
        body = touch.record.body
        if earlier := [other for other in use.touches[:index] if other.is_by(touch.participant)]:
            reason = f" The reason given: {body.again!r}." if isinstance(body, Access) and body.again else ""
            message = f"{split} was touched again by {touch.record}, after {earlier[0].record}.{reason}"
            use.findings.append(Finding("touched-again", message))
        elif not touch.plan or touch.plan.split != "test":
            message = f"{split} was used under another split's name by {touch.record}, so it helped to choose a model."
            use.findings.append(Finding("test-used-as-val", message))
        if touch.plan and not touch.evaluations(history):
            use.notes.append(f"No result follows {touch.record}. It counts; the same evaluation may be run again.")
        for access in (record.body for record in (touch.record, *touch.replays) if isinstance(record.body, Access)):
            use.notes += [note for note in _disclosures(access, first=access is body) if note not in use.notes]
    if participants := sum(bool(touch.participant) for touch in use.touches):
        use.notes.append(f"{counted(participants, 'touch', 'touches')} for participants, who may have one each.")


def _disclosures(access: Access, first: bool) -> list[str]:
    notes = [f"Prior use, as the author states it: {access.prior_use}"] if access.prior_use else []
    for other in access.elsewhere:
        images = counted(other.shared, "of these images", "of these images")
        notes.append(f"The same user evaluated on {images} in ledger {other.ledger[:8]}, at {other.time}.")
    if first and access.memory == "no memory":
        notes.append("The signer's machine had no memory of earlier accesses, so other ledgers could not be checked.")
    return notes


def _check_openings(history: History, images: ImageIndex, dataset: Record[Dataset], use: TestSplitUse) -> bool:
    test, tolerance = dataset.body.splits["test"].manifest, tolerance_for(history, dataset)
    notes = history.of_kind(Note)
    seen = [(note.body.step, note.id, note.body.opening) for note in notes if note.body.opening]
    for record in history:
        if isinstance(record.body, Train | Generate) and record.body.run.watch:
            seen += [(record.body.run.start, record.id, opening) for opening in record.body.run.watch.openings]
    reads = [
        (step, record_id, opening)
        for step, record_id, opening in seen
        if step and opening.outcome == "read" and images.is_same_data(opening.split, test, tolerance)
    ]
    # The last entry of a step is its own record, with the full count; a note explains only what came before it.
    for step, (record_id, opening) in {step: (record_id, opening) for step, record_id, opening in reads}.items():
        what = (
            f"Step {history[step].name!r} opened {opening.file} ({counted(opening.count, 'time')}, {opening.caller})."
        )
        explanations = [
            note.body.text
            for note in notes
            if note.body.step == step and not note.body.opening and history.precedes(record_id, note.id)
        ]
        if explanations:
            use.notes.append(f"{what} The author explains: {explanations[-1]}")
        else:
            advice = f"If no model saw the images, say why: glyphaudit record note TEXT --explains {step[:8]}"
            use.findings.append(Finding("test-opened", f"{what} {advice}"))
    return bool(reads)


def _why_not_watched(history: History, use: TestSplitUse) -> str:
    if not use.touches:
        return "There is no result yet."
    for touch in use.touches:
        if not touch.plan or touch.participant or "test" not in touch.plan.splits:
            return f"The steps behind {touch.record} were not watched here."
        for candidate in touch.plan.candidates:
            for step in steps_behind(history, candidate.generate):
                body = step.body
                if isinstance(body, ModelRecord) or body.run.knowledge == "declared":
                    return f"The record of {step} was made after the fact."
                if not body.run.watch:
                    return f"No Python process of {step} reported to the watch."
                if touch.plan.splits["test"].manifest not in body.run.watch.guarded:
                    return f"During {step}, test had no files of its own to watch."
                trained_on = history[body.dataset].body.splits["train"] if isinstance(body, Train) else None
                if trained_on and trained_on.manifest not in body.run.splits_read:
                    return f"The watch did not see {step} open train's files, so it may have missed its reader."
    return ""
