import inspect
import re

import pytest

from glyphaudit import Ledger, metrics
from tests.docs_runner import ROOT, blocks_of, run_blocks
from tests.scripts.programs import body


def recipe(user, heading):
    return run_blocks(user, blocks_of("docs/recipes.md", "The example data") + blocks_of("docs/recipes.md", heading))


def test_a_pytorch_script_is_wrapped_unchanged(author):
    recipe(author, "Wrap a script")
    assert author("touches --json").json["level"] == "watched" and body("vae").run.cost.device == "cpu"
    assert not Ledger.open().log()[-1].body.plan.candidates[0].unstated
    author("verify --report audit.html")


def test_a_notebook_run(author):
    result = recipe(author, "A notebook").names["result"]
    assert result.verdicts["provenance"] == "complete" and result.figures["likelihood.model"].qualifier == "exact"
    assert "<table" in result._repr_html_()
    author("verify --report audit.html")


def test_the_audit_of_someone_elses_model(author):
    recipe(author, "Someone else's model")
    (result,) = Ledger.open().log()[-1].body.results
    assert result.verdicts["memorization"].outcome == "differs"
    assert result.figures["memorization.rate"].value == pytest.approx(1 / 3, abs=0.04)


def test_the_reference_matches_the_api(author):
    page = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    table = page.partition("## Ledger")[2].partition("## Steps")[0]
    described = dict(re.findall(r"`(?:Ledger\.)?(\w+)\((.*?)\)`", table))
    assert set(described) == {"init", "open", *(name for name in vars(Ledger) if not name.startswith("_"))}
    for name, arguments in described.items():
        assert set(re.findall(r"\w+", arguments)) <= set(inspect.signature(getattr(Ledger, name)).parameters), name
    assert not [name for name in metrics.__all__ if f"`{name}" not in page]
    assert run_blocks(author, blocks_of("docs/python-api.md")).names["distances"].shape == (200, 1)
