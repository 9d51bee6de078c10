"""The table of ranks, and the line on which its filter is typed."""

from typing import ClassVar

from textual.binding import BindingType

from runwatch.tui.views.overview.rank_table import RankTable
from runwatch.tui.widgets.table_pane import TablePane, pane_keys


class RankPane(TablePane):
    BINDINGS: ClassVar[list[BindingType]] = pane_keys("rank", "rank, host or text")

    def __init__(self) -> None:
        super().__init__(RankTable(), "ranks 0-7,12, hosts node[01-04], or any text")
