"""The Python API: one class, whose methods live in a file each."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from glyphaudit.api import (
    audit,
    contract,
    custody,
    dataset,
    evaluate,
    export,
    export_split,
    keys,
    lab,
    merge,
    model,
    notes,
    report,
    touches,
    verify,
)
from glyphaudit.api.generate import GenerateStep
from glyphaudit.api.train import TrainStep
from glyphaudit.api.workspace import Workspace
from glyphaudit.records.kinds import Body
from glyphaudit.records.record import Record

P = ParamSpec("P")
T = TypeVar("T")


def _method(step: Callable[P, T]) -> Callable[P, T]:
    """A class does not bind to an instance as a function does."""

    @wraps(step, updated=())
    def make(*arguments: P.args, **options: P.kwargs) -> T:
        return step(*arguments, **options)

    return make


class Ledger(Workspace):
    """Get one from `Ledger.open()` or `Ledger.init()`."""

    dataset = dataset.record_dataset
    contract = contract.record_contract
    model = model.record_model
    note = notes.record_note
    retire = notes.retire

    evaluate = evaluate.evaluate
    audit = audit.audit
    verify = verify.verify
    touches = touches.touches
    report = report.write_report

    add_key = keys.add_key
    revoke_key = keys.revoke_key
    merge = merge.merge

    request = custody.request
    answer = custody.answer
    accept = custody.accept
    participants = custody.participants

    export_card = export.export_card
    export_bom = export.export_bom
    export_table = export.export_table
    export_bundle = export.export_bundle
    export_split = export_split.export_split

    lab_data = lab.lab_data
    lab_train = lab.lab_train
    lab_generate = lab.lab_generate

    train = _method(TrainStep)
    generate = _method(GenerateStep)

    def log(self) -> list[Record[Body]]:
        """Every record, oldest first. The chain is checked; whose it is, and the files, are not."""
        return list(self.sound_history())

    def show(self, name: str) -> Record[Body]:
        """The newest record of that name, or the one whose id starts so."""
        return self.sound_history().find(name)

    def __repr__(self) -> str:
        return f"<Ledger {self.path}>"
