"""The line under the log: where you are, what is left out, and what is going on."""

from textual.content import Content

from runwatch.model.paging import Extent, LineFilter
from runwatch.model.text import sanitize
from runwatch.model.units import counted
from runwatch.tui.views.log.requests import Searched
from runwatch.tui.widgets.styles import join_with_dots, muted


def position(cursor: int | None, extent: Extent, new_lines: int) -> Content:
    if cursor is None:
        return join_with_dots(
            Content.styled("following", "$accent"), muted(counted(extent.lines, "line"))
        )
    news = Content.styled(f"{new_lines:,} new, End follows", "$accent") if new_lines > 0 else None
    if cursor > extent.lines:
        return Content(f"line {cursor:,} is beyond the {extent.lines:,} read")
    return join_with_dots(f"line {cursor:,} of {extent.lines:,}", news)


def active_filters(line_filter: LineFilter, extent: Extent) -> Content:
    is_old = line_filter.generation is not None
    is_behind = not is_old and extent.bytes_read < extent.size
    text = (
        is_behind and f"still loading, {100 * extent.bytes_read // extent.size}% read",
        line_filter.rank is not None and f"only rank {line_filter.rank}",
        line_filter.containing and f"only matches for {sanitize(line_filter.containing)}",
        line_filter.only_errors and "only errors",
        line_filter.hides_steps and "steps hidden",
        not line_filter.folds and "unfolded",
        is_old and "the file before a rotation; End leaves it",
        not is_old and extent.generation > 0 and "rotated: the newest file",
    )
    return join_with_dots(*(Content.styled(each, "$accent") for each in text if each))


def search_outcome(searched: Searched, what: str) -> str:
    text = (
        searched.found is None and f"No {what}",
        searched.other_log and "In another log",
        searched.wrapped and "Went round the end",
        searched.missed > 0 and f"{counted(searched.missed, 'line')} out of reach",
    )
    return "; ".join(each for each in text if each)
