"""Tell from its first lines whether a text is a table or a trainer's state."""

import re

from runwatch.logs.decoding import tidy
from runwatch.logs.metrics import cells
from runwatch.logs.metrics.names import column_for, is_metric
from runwatch.logs.metrics.paths import named_like_metrics
from runwatch.logs.metrics.reader import MetricReader
from runwatch.logs.metrics.table import Layout, TableReader
from runwatch.logs.metrics.trainer_state import HISTORY, TrainerStateReader

_REACH_BYTES = 1 << 16
_REACH_LINES = 40
_LOG_REACH_LINES = 6  # further down, a table is just one of the things that a job prints
_HISTORY = re.compile(HISTORY.encode())
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)")


class Sniffer:
    def __init__(self, path: str) -> None:
        self.seen = b""
        self.gave_up = False
        self._path = path
        self._is_named = named_like_metrics(path)

    def feed(self, text: bytes) -> MetricReader | None:
        """A reader, as soon as it is known which. It has yet to be fed all that was `seen`."""
        self.seen += text
        head = self.seen[:_REACH_BYTES].replace(b"\0", b"")
        self.gave_up = len(self.seen) >= _REACH_BYTES
        if head.lstrip().startswith(b"{"):
            return TrainerStateReader(self._path) if _HISTORY.search(head) else None
        return self._table(head) if b"\n" in text or b"\r" in text else None

    def guess(self) -> MetricReader | None:
        """For a table whose only row has no line end."""
        return self._table(self.seen + b"\n") if self._is_named else None

    def _table(self, head: bytes) -> TableReader | None:
        headers: list[tuple[list[str], str]] = []
        left = _REACH_LINES if self._is_named else _LOG_REACH_LINES
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        for number, found in enumerate(_LINE.finditer(head, 0, end), 1):
            line = tidy(found[1]).decode()
            if not line.strip(' \t,;|"'):
                continue
            for names, separator in headers:
                if row := self._as_row(line, names, separator):
                    mark = cells.decimal_mark(row)
                    return TableReader(self._path, Layout(names, separator, mark, number))
            headers = self._as_headers(line) + headers
            if not (left := left - 1):
                self.gave_up = True
                break
        return None

    def _as_headers(self, line: str) -> list[tuple[list[str], str]]:
        headers = []
        for separator in cells.SEPARATORS:
            names = [name.strip() for name in cells.split(line.lstrip("#"), separator)]
            if len(names) < 2 or column_for("step", names) is None:
                continue
            worded = all(cells.number(name, "") is None for name in names)
            if worded and (self._is_named or any(map(is_metric, names))):
                headers.append((names, separator))
        return headers

    def _as_row(self, line: str, names: list[str], separator: str) -> list[str] | None:
        row, step = cells.split(line, separator), column_for("step", names) or 0
        strict = separator == " " or not self._is_named
        if len(row) <= max(step, 1) or (strict and len(row) != len(names)):
            return None
        if strict and 2 * sum(cells.number(cell, "") is not None for cell in row) <= len(row):
            return None  # a sentence such as `step 5 loss 1.5`
        return row if cells.number(row[step], "", whole=True) is not None else None
