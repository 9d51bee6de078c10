"""The lines of one traceback, kept within bounds as they arrive."""

from typing import NamedTuple

from runwatch.model.text import excerpt, sanitize

_HEAD_LINES = 16
_TAIL_LINES = 48  # the innermost frames say most
_MAX_LINE_CHARACTERS = 1000


class TracebackText(NamedTuple):
    kept: tuple[str, ...] = ()
    omitted: int = 0
    mixed: bool = False  # ranks without a prefix wrote at once, so no line has a known owner

    @property
    def lines(self) -> tuple[str, ...]:
        if not self.omitted:
            return self.kept
        note = f"  ... {self.omitted:,} of its lines left out ..."
        return (*self.kept[:_HEAD_LINES], note, *self.kept[_HEAD_LINES:])

    def with_line(self, text: str) -> "TracebackText":
        if self.mixed or not text.strip(" ^~"):  # Python's underlining
            return self
        if len(text) > _MAX_LINE_CHARACTERS:  # a secret that is cut might not be recognised
            text = excerpt(sanitize(text), (), _MAX_LINE_CHARACTERS)
        if len(self.kept) < _HEAD_LINES + _TAIL_LINES:
            return TracebackText((*self.kept, text))
        kept = (*self.kept[:_HEAD_LINES], *self.kept[_HEAD_LINES + 1 :], text)
        return TracebackText(kept, self.omitted + 1)
