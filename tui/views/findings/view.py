"""The findings: the cause first, its symptoms folded beneath, and a way into the logs."""

from collections.abc import Hashable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from runwatch.model.findings import Finding
from runwatch.model.snapshot import Run, Snapshot
from runwatch.outputs.reports import doubts
from runwatch.tui.run_rows import others_in_trouble
from runwatch.tui.views.base import BACK, View
from runwatch.tui.views.findings.entries import GAP, FindingEntry, entries, notes, other_runs
from runwatch.tui.views.findings.entry_list import EntryList
from runwatch.tui.views.log.view import LogView
from runwatch.tui.widgets import finding_text
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.styles import muted
from runwatch.tui.widgets.title_bar import TitleBar


class FindingsView(View):
    AUTO_FOCUS = "EntryList"
    BINDINGS: ClassVar[list[BindingType]] = [BACK]
    NEEDS_RUN = False

    _unfolded: frozenset[Hashable] = frozenset()
    _drawn: object = None

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield EntryList()
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        run = self.run
        self.query_one(TitleBar).show(snapshot, run, "findings")
        findings = finding_text.findings_of(snapshot, run)
        notices = finding_text.notices(snapshot, run)
        nothing = _without_findings(snapshot, run)
        others = list(other_runs(others_in_trouble(snapshot, run), snapshot))
        wanted = (others, findings, run and run.cause, notices, self._unfolded, nothing)
        if wanted == self._drawn:
            return
        self._drawn = wanted
        found = list(entries(findings, run, self._unfolded)) or [FindingEntry(muted(nothing)), GAP]
        listed = self.query_one(EntryList)
        listed.border_title = _title(findings)
        listed.show([*found, *others, *notes(notices)])

    def text_to_copy(self) -> str | None:
        entry = self.query_one(EntryList).selected
        return entry.copied if entry else None

    def on_entry_list_chosen(self, message: EntryList.Chosen) -> None:
        entry = message.entry
        if entry.fold:
            self._unfolded ^= {entry.fold}
            self.redraw()
            if entry.fold in self._unfolded:
                self.query_one(EntryList).lift((entry.fold, "symptoms"))
        elif entry.run_id:
            self.go_to_run(entry.run_id)
        elif evidence := entry.evidence:
            self.open(LogView(self.feed, self.run_id, evidence))


def _without_findings(snapshot: Snapshot, run: Run | None) -> str:
    if snapshot.loading:
        return "Nothing has been found so far; still reading."
    if run is None:
        return "No run is in view, so none was checked."
    doubt = doubts.unread(run, snapshot) or doubts.worsening(run)
    if not doubt and (run.trend is None or run.trend.verdict == "too_early"):
        doubt = doubts.why_unjudged(run)
    nothing = "Nothing has been found" + (" in this run" if len(snapshot.runs) > 1 else "")
    return f"{nothing}, but {doubt}." if doubt else f"{nothing}."


def _title(findings: list[Finding]) -> str:
    active = sum(finding.active for finding in findings)
    counts = {"active": active, "past": len(findings) - active}
    return " · ".join(["findings", *(f"{n:,} {word}" for word, n in counts.items() if n)])
