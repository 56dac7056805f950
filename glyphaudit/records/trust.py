"""Anyone can sign a ledger, so a verifier has to tie it to something that they already trust."""

from dataclasses import dataclass

from glyphaudit.records.findings import Finding, counted
from glyphaudit.records.history import History


@dataclass(frozen=True)
class Trust:
    keys: frozenset[str] = frozenset()  # fingerprints
    records: frozenset[str] = frozenset()  # full ids; each must be present


@dataclass(frozen=True)
class Vouched:
    history: History  # the part of the ledger that the trust reaches
    findings: list[Finding]
    notes: list[str]


def vouch(history: History, trust: Trust) -> Vouched:
    """The owner's key vouches for everything; another key, up to its last signature; a record, for its ancestors."""
    findings = [
        Finding("missing-record", f"The trusted record {lost} is not in this ledger: it was cut back or rewritten.")
        for lost in sorted(trust.records)
        if lost not in history
    ]
    if history.owner in trust.keys:
        return Vouched(history, findings, [])
    last_signed = {record.position.signer: record.id for record in history if record.position.signer in trust.keys}
    vouched = history.up_to([*last_signed.values(), *(pinned for pinned in trust.records if pinned in history)])
    if not vouched and not findings:
        advice = (
            "Get the author's fingerprint, public key file or a published record id from a source that you trust, "
            "not from this ledger, and pass it with --trust."
        )
        findings.append(Finding("untrusted-signer", f"Nothing that you trust signed this ledger. {advice}"))
    later = len(history) - len(vouched)
    note = f"What you trust does not vouch for the {counted(later, 'record')} after that. The owner's key would."
    return Vouched(vouched, findings, [note] if vouched and later else [])
