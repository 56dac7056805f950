import itertools
import multiprocessing
import os
import time

import pytest

from glyphaudit import Ledger
from glyphaudit.store import folder
from tests import forging
from tests.faults.disk import Disk

WRITERS, RECORDS_EACH = 16, 50
forking = multiprocessing.get_context("fork")


def all_at_once(work, count=WRITERS):
    ready = forking.Barrier(count)

    def start(number):
        ready.wait()
        work(number)

    workers = [forking.Process(target=start, args=(number,), daemon=True) for number in range(count)]
    for worker in workers:
        worker.start()
    return workers


def finish(workers):
    for worker in workers:
        worker.join(600)
    assert [worker.exitcode for worker in workers] == [0] * len(workers)


def chain(user):
    predicates = [forging.statement(path)["predicate"] for path in user.records()]
    ids = [forging.record_id(path) for path in user.records()]
    assert [predicate["parents"] for predicate in predicates] == [[], *([parent] for parent in ids[:-1])]
    return predicates


def test_sixteen_writers_make_one_chain_and_verifying_raises_no_alarm(author):
    def append(number):
        ledger = Ledger.open()
        for index in range(RECORDS_EACH):
            ledger.note(f"{number}/{index}")

    reader, seen = Ledger.init(), [1]
    workers = all_at_once(append)
    while any(worker.is_alive() for worker in workers):
        if len(os.listdir("ledger/records")) > seen[-1] + 30:
            verification = reader.verify()
            assert verification.findings == []
            seen.append(verification.records)
        time.sleep(0.01)
    finish(workers)
    assert any(1 < count <= WRITERS * RECORDS_EACH for count in seen)
    texts = [predicate["text"] for predicate in chain(author)[1:]]
    assert sorted(texts) == sorted(f"{number}/{index}" for number in range(WRITERS) for index in range(RECORDS_EACH))
    assert reader.verify().records == 1 + WRITERS * RECORDS_EACH


def test_sixteen_first_writers_make_one_key_and_one_ledger(author):
    finish(all_at_once(lambda number: Ledger.init().note(str(number))))
    predicates = chain(author)
    assert [predicate["kind"] for predicate in predicates] == ["init"] + ["note"] * WRITERS
    assert {predicate["signer"] for predicate in predicates} == {author.fingerprint}
    author("verify")


def interleavings(root, reset, act, meanwhile):
    """Run `act` once for each of its file operations, letting another writer in just before that one."""
    for moment in itertools.count():
        reset()
        ticks = itertools.count()
        with Disk(root, lambda _, ticks=ticks, moment=moment: next(ticks) == moment and meanwhile()).plugged_in():
            result = act()
        if next(ticks) <= moment:
            return
        yield result


@pytest.mark.parametrize("has_head", [True, False], ids=["whole", "init has yet to write the head"])
def test_a_writer_between_any_two_steps_of_verify_raises_no_alarm(author, has_head):
    Ledger.init()
    [first], head = author.records(), (author.ledger / "head.json").read_bytes()

    def reset():
        for record in set(author.records()) - {first}:
            record.unlink()
        author.write("ledger/head.json", head)
        if not has_head:
            (author.ledger / "head.json").unlink()

    results = list(interleavings(author.ledger, reset, lambda: Ledger.open().verify(), lambda: Ledger.open().note("x")))
    assert [result.findings for result in results] == [[]] * len(results)
    assert {result.records for result in results} == {1, 2}


def test_another_init_may_finish_while_this_one_prepares(author, monkeypatch):
    prepare = folder.LedgerFolder.prepare

    def overtaken(self):
        monkeypatch.setattr(folder.LedgerFolder, "prepare", prepare)
        Ledger.init()
        prepare(self)

    monkeypatch.setattr(folder.LedgerFolder, "prepare", overtaken)
    author("init")
    assert len(chain(author)) == 1
