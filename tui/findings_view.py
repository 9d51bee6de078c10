"""Every finding in full, with its evidence and advice."""

from collections.abc import Iterator
from itertools import groupby
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from runwatch.model.findings import Finding
from runwatch.model.snapshot import Snapshot
from runwatch.tui import troubles
from runwatch.tui.footer import Footer
from runwatch.tui.look import MUTED, hanging, muted
from runwatch.tui.panes import Lines, Page
from runwatch.tui.title_bar import TitleBar
from runwatch.tui.view import BACK, View

_FRAME = 5  # borders, padding and the scroll bar


class FindingsView(View):
    BINDINGS: ClassVar[list[BindingType]] = [BACK]
    NEEDS_RUN = False

    def compose(self) -> ComposeResult:
        yield TitleBar()
        with Page():
            yield Lines("in-full", title="findings")
            yield Lines("notes", title="notes")
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        run = self.run
        self.query_one(TitleBar).show(snapshot, run, "findings")
        findings = troubles.findings_of(snapshot, run)
        text = [line for finding in findings for line in (*_in_full(finding), Content())]
        width = self.size.width - _FRAME
        nothing = [muted("Nothing has been found.")]
        self.query_one("#in-full", Lines).show(hanging(text[:-1], width) or nothing)
        self.query_one("#notes", Lines).show(hanging(troubles.notices(snapshot, run), width))


def _in_full(finding: Finding) -> Iterator[Content]:
    yield troubles.headline(finding)
    for _, group in groupby(finding.evidence, lambda evidence: evidence.log):
        evidence = list(group)
        if source := troubles.source(evidence[0]):
            yield Content.styled(f"  {source}", f"italic {MUTED}")
        yield from map(troubles.quoted, evidence)
    yield from map(troubles.symptom, finding.symptoms)
    yield troubles.advice(finding)
