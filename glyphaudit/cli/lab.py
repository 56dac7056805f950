"""`glyphaudit lab ...`"""

from typing import Annotated

import typer

from glyphaudit.api.lab import write_glyphs
from glyphaudit.cli import options as o
from glyphaudit.cli.common import Device, Json, LedgerPath, Map, emit, emit_record, group, open_ledger
from glyphaudit.lab import PROTOCOL_SAMPLES, PROTOCOL_SEED

app = group("The built-in data set and models.")

Seed = Annotated[int, typer.Option(metavar="N", min=0, max=2**64 - 1, help="The seed.")]


@app.command()
def data(
    name: o.Name = "glyphlab",
    seed: Seed = PROTOCOL_SEED,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="Only write the three files there.")
    ] = None,
    ledger: LedgerPath = None,
    as_json: Json = False,
) -> None:
    """Draw the GlyphLab images from a seed, and record them as a dataset."""
    if output:
        files = list(map(str, write_glyphs(output, seed)))
        emit(as_json, {"ok": True, "files": files}, [f"Wrote {', '.join(files)}."])
    else:
        emit_record(as_json, open_ledger(ledger).lab_data(name, seed=seed))


@app.command()
def train(
    name: o.Name,
    dataset: o.DatasetName,
    architecture: Annotated[str, typer.Option(metavar="vae|diffusion", help="The model.")] = "vae",
    seed: Seed = PROTOCOL_SEED,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: 200, or fewer on large data.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE.safetensors", help="Default: among the artifacts.")
    ] = None,
    device: Device = "auto",
    map: Map = None,
    ledger: LedgerPath = None,
    as_json: Json = False,
) -> None:
    """Train a lab model on any recorded dataset."""
    record = open_ledger(ledger, map=map).lab_train(
        name, dataset=dataset, architecture=architecture, seed=seed, epochs=epochs, weights=weights, device=device
    )
    emit_record(as_json, record)


@app.command()
def generate(
    name: o.Name,
    model: o.ModelName,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", min=2, help="How many.")] = PROTOCOL_SAMPLES,
    seed: Seed = PROTOCOL_SEED,
    samples: Annotated[str | None, typer.Option(metavar="FILE.npy", help="Default: among the artifacts.")] = None,
    device: Device = "auto",
    map: Map = None,
    ledger: LedgerPath = None,
    as_json: Json = False,
) -> None:
    """Draw samples from a lab model."""
    opened = open_ledger(ledger, map=map)
    emit_record(as_json, opened.lab_generate(name, model=model, count=count, seed=seed, samples=samples, device=device))
