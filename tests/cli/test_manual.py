import re

import pytest

from tests.docs_runner import ROOT, blocks_of, run_blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_walk_through_runs(author):
    commands = dict(run_blocks(author, blocks_of("docs/commands.md")).commands)
    assert "1 touch" in commands["glyphaudit touches"].out
    assert "second-touch" in commands["glyphaudit evaluate luckier --split test"].err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
