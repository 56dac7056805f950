"""The gate before test images: the `access` record is on the disk, and in the user's memory, before any is read."""

from glyphaudit.api.fields import text_of
from glyphaudit.api.workspace import Workspace
from glyphaudit.errors import Refused
from glyphaudit.records.access import Plan
from glyphaudit.records.findings import counted
from glyphaudit.records.kinds import Access
from glyphaudit.records.record import Record
from glyphaudit.records.touches import Touch, count_touches, reached_by
from glyphaudit.store.memory import Memory
from glyphaudit.store.writer import refuse


def open_access(workspace: Workspace, plan: Plan, again: str | None, prior_use: str | None) -> Record[Access] | None:
    """None if the plan reads no test image."""
    images, memory = workspace.images, Memory()
    held_out = [split.manifest for split in plan.held_out]
    history = workspace.writable_history()
    if not reached_by(history, images, held_out):  # loads the manifests too, outside the lock
        return None
    elsewhere = memory.elsewhere(history, frozenset().union(*map(images.identities, held_out)))
    with workspace.writing() as history:
        refuse(memory.rollbacks(history))
        allowed = history[plan.contract].body.settings.models
        if plan.model_count > allowed:
            raise Refused(
                f"The contract allows {counted(allowed, 'model')} in one access to test, and these samples come from "
                f"{plan.model_count}. Choose on val, or record a contract with `models = {plan.model_count}`.",
                "too-many-models",
            )
        earlier = [
            touch
            for dataset in reached_by(history, images, held_out)
            for touch in count_touches(history, images, dataset)
            if touch.is_by(plan.participant)
        ]
        replayed = next((touch.record.id for touch in earlier if touch.is_replayed_by(plan)), None)
        reason = text_of(again) if earlier and not replayed else None
        if earlier and not replayed and not reason:
            raise _second_touch(plan, earlier[0])
        access = Access(
            plan=plan,
            replay_of=replayed,
            again=reason,
            prior_use=text_of(prior_use),
            memory="no memory" if memory.is_empty() else "kept",
            elsewhere=elsewhere,
        )
        memory.require_writable()
        record = workspace.writer.append(access)
        memory.keep(workspace.folder, history)
        return record


def _second_touch(plan: Plan, first: Touch) -> Refused:
    what = "The test split" if plan.split == "test" else f"This evaluation on {plan.split} reads test images, and they"
    verb = "was" if plan.split == "test" else "were"
    who = f" for participant {first.participant.name!r}" if first.participant else ""
    return Refused(
        f"{what} {verb} touched before{who}, by {first.record} at {first.record.position.time}. Only the very same "
        "evaluation (contract, data, weights, samples and likelihood) may run again. `--again REASON` lets another "
        "through, and `touches` fails from then on.",
        "second-touch",
    )
