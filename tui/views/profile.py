"""Where each rank's time goes. Stacks are sampled only when the key is pressed."""

from collections.abc import Iterator

from textual.content import Content

from runwatch.model.units import named_ranks
from runwatch.outputs.reports.blocks import aligned
from runwatch.outputs.reports.stacks import place_lines, share_row
from runwatch.tui.views.stacks import StacksView
from runwatch.tui.widgets.styles import FAINT, marked, muted


class ProfileView(StacksView):
    SUBJECT = "profile"
    PANE_TITLE = "shares of the main thread's time"
    KEY = "p"
    SAMPLED_S = 10
    ASKING = f"Sampling the ranks' stacks for {SAMPLED_S} s…"

    def taken_at(self) -> float | None:
        return self.run.profile.taken_at if self.run and self.run.profile else None

    def body(self) -> Iterator[Content]:
        if not (profile := self.run.profile if self.run else None):
            return
        yield Content.styled(profile.summary, "bold")
        yield from (marked("info", problem) for problem in profile.problems)
        if rows := list(map(share_row, profile.groups)):
            cells = [[name.upper() for name in rows[0]], *(list(row.values()) for row in rows)]
            headings, *table = aligned(cells, right=[name != "ranks" for name in rows[0]])
            yield Content()
            yield muted("  ".join(headings))
            yield from (Content("  ".join(row)) for row in table)
        for group in profile.groups:
            yield Content()
            yield Content(named_ranks(group.ranks, longest=60))
            yield from (Content.assemble(("  │ ", FAINT), line) for line in place_lines(group))
