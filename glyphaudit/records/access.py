"""What an evaluation is of. An `access` record fixes this before the first test pixel is read."""

from typing import Literal

from glyphaudit.records.base import Count, Digest, KeyId, Model, Name, Number, SplitName, Time
from glyphaudit.records.files import Images
from glyphaudit.records.provenance import ModelCard


class Likelihood(Model):
    """Where a model's log-likelihood came from."""

    source: Literal["lab", "callback"]
    kind: Literal["exact", "bound"]
    method: str
    scale: str  # what the values are a probability or density of
    probe: list[Number] = []  # a callback's outputs on fixed train images: its identity in a replay


class Candidate(Model):
    name: Name
    generate: Digest  # in the author's ledger
    samples: Images
    seed: str | None = None
    model: ModelCard
    likelihood: Likelihood | None = None
    unstated: list[str] = []  # what its provenance lacks; nothing, if that is complete


class Participant(Model):
    """Who asked a custodian."""

    name: Name  # given by the custodian
    ledger: Digest
    head: Digest
    keys: list[KeyId]
    request: Digest


class Plan(Model):
    dataset: Digest
    contract: Digest
    contract_sha256: Digest  # of the settings alone
    split: SplitName
    splits: dict[SplitName, Images]  # all that the engine reads
    earlier_training: list[Images] = []  # train splits of the models that the candidates were resumed from
    candidates: list[Candidate]
    networks: dict[str, Digest] = {}
    metric_versions: dict[str, int]
    participant: Participant | None = None


class Elsewhere(Model):
    """An access to the same images in another of this user's ledgers."""

    ledger: Digest
    access: Digest
    time: Time
    shared: Count
