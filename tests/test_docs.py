import re

import pytest
from migrating import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
README = PAGES[0].read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_leads_here(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), anchor
    assert page == PAGES[0] or f"(docs/{page.name})" in README


def test_the_readmes_diff_is_real():
    shown = re.search(r"```diff\n(.*?)```", README, re.DOTALL)[1].splitlines()
    real = iter(command("fixtures/lenet/Train.py", cwd=ROOT).text.splitlines())
    assert all(line in real for line in shown)


def test_ci_runs_the_readmes_test_command():
    (line,) = [line for line in README.splitlines() if "pytest" in line]
    assert line in (ROOT / ".ci/run").read_text()
