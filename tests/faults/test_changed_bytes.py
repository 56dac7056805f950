"""Any one changed byte fails `verify`, or leaves what was signed as it was."""

import base64
import json
import random
import re

from glyphaudit import Ledger
from tests.faults.commands import a_folder_of_weights

RANDOM_PLACES = 25
TELLING = b'+/-_= \n"\\,0A'


def signed_content(data):
    envelope = json.loads(data)
    [signature] = envelope["signatures"]
    decoded = (base64.b64decode(text, b"-_") for text in (envelope["payload"], signature["sig"]))
    return envelope["payloadType"], *decoded


def single_changes(data, place, generator):
    byte = bytes([generator.choice([data[place] ^ 1 << generator.randrange(8), generator.choice(TELLING)])])
    changes = byte, b"", byte + data[place : place + 1]
    return data[:place] + generator.choices(changes, (4, 1, 1))[0] + data[place + 1 :]


def check(ledger, path, places, generator):
    original, failed = path.read_bytes(), 0
    for place in places:
        path.write_bytes(changed := single_changes(original, place, generator))
        if not ledger.verify(records_only=True):
            failed += 1
        elif changed != original:
            assert path.parent.name != "manifests"
            assert signed_content(changed) == signed_content(original), (path.name, place)
    path.write_bytes(original)
    assert failed > 0.8 * len(places)


def test_every_byte_of_a_small_ledger(author):
    ledger, generator = Ledger.init(), random.Random(0)
    for path in (*author.records(), author.ledger / "head.json"):
        check(ledger, path, range(path.stat().st_size), generator)
    assert ledger.verify()


def test_seeded_bytes_of_every_record_and_manifest(project):
    a_folder_of_weights(project)
    project("record model other --weights checkpoint --architecture tiny --source hub --licence MIT")
    project("evaluate s --split test")
    ledger, generator = Ledger.open(), random.Random(1)
    for path in sorted(project.ledger.rglob("*.json")):
        data = path.read_bytes()
        last_digits = [match.start() for match in re.finditer(rb'[^=]=+"', data)]  # base64 leaves bits over there
        check(ledger, path, [*generator.sample(range(len(data)), RANDOM_PLACES), *last_digits], generator)
    assert ledger.verify()
