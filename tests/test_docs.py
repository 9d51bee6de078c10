"""The manual's links lead somewhere, and it names every page and option."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from runwatch.findings.detector import all_detectors
from tests.support.program import runwatch

ROOT = Path(__file__).parent.parent
READMES = sorted(ROOT.glob("README*.md"))
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))


@pytest.mark.parametrize("page", [*READMES, *MANUAL], ids=lambda page: page.name)
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_source_files_that_it_names_exist(page):
    for path in re.findall(r"`([a-z_]+/[a-z_/]+\.(?:py|toml))`", prose(page)):
        assert (ROOT / path).exists() or (ROOT / "runwatch" / path).exists(), path


def test_every_threshold_is_in_the_manual_with_its_default():
    rows = re.findall(
        r"(?m)^\| (?:`(\w+)` )?\| `(\w+)` \| ([\d.]+) \|", prose(ROOT / "docs/findings.md")
    )
    documented, kind = {}, None
    for named, name, default in rows:
        kind = named or kind
        documented[kind, name] = float(default)
    assert documented == {
        (detector.kind, field.name): field.default
        for detector in all_detectors()
        for field in fields(detector)
    }


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(ROOT / "README.md"))


def test_every_option_is_in_the_manual():
    options = set(re.findall(r"(?m)^  (--?\w[\w-]*)", runwatch("--help").stdout)) - {"-h"}
    described = re.findall(r"`(--?\w[\w-]*)", (ROOT / "docs/command-line.md").read_text())
    assert "--once" in options
    assert options <= set(described)
