"""`glyphaudit key ...`"""

from typing import Annotated

import typer

from glyphaudit.cli.common import Json, LedgerPath, emit, emit_record, group, open_ledger
from glyphaudit.store import home
from glyphaudit.store.folder import find_ledger

app = group("Your signing key, and who may write to a ledger.")


@app.command()
def show(ledger: LedgerPath = None, as_json: Json = False) -> None:
    """Print your fingerprint, and the ledger's keys if there is one. Your key is made if you have none."""
    own, keys = home.signer().public, []
    if ledger or find_ledger():
        history = open_ledger(ledger).sound_history()
        for fingerprint in history.public_keys:
            role = (
                "owner" if fingerprint == history.owner else "writer" if history.may_write(fingerprint) else "revoked"
            )
            keys.append({"fingerprint": fingerprint, "role": role})
    lines = [own.fingerprint, *(f"  in the ledger: {key['fingerprint']} ({key['role']})" for key in keys)]
    emit(as_json, {"fingerprint": own.fingerprint, "public_key": own.line, "ledger_keys": keys}, lines)


@app.command()
def export(ledger: LedgerPath = None, as_json: Json = False) -> None:
    """Print your public key as PEM. It is the same for every ledger."""
    own = home.signer().public
    emit(as_json, {"fingerprint": own.fingerprint, "pem": home.export_pem(own)}, home.export_pem(own).splitlines())


@app.command()
def add(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The file from their `glyphaudit key export`.")],
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Whose it is.")] = None,
    ledger: LedgerPath = None,
    as_json: Json = False,
) -> None:
    """As the owner, let another key write from here on."""
    emit_record(as_json, open_ledger(ledger).add_key(key, name=name))


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A fingerprint or a public key file.")],
    ledger: LedgerPath = None,
    as_json: Json = False,
) -> None:
    """As the owner, stop a key from writing. What it has signed stays valid."""
    emit_record(as_json, open_ledger(ledger).revoke_key(key))
