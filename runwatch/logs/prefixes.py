"""The prefixes that launchers put on each line, and who they say wrote it."""

import re

from runwatch.model.records import ANYONE, Line, Speaker

# Named groups are fields of Speaker. Prefixes nest, outermost first.
_PREFIXES = tuple(
    re.compile(pattern)
    for pattern in (
        r"\[rank(?P<rank>\d{1,7})\]: ?",  # PyTorch, on errors
        r"\[default(?P<local_rank>\d{1,3})\]:",  # torchrun --tee
    )
)
_INNER_PREFIX = re.compile(r"\[(rank|default)\d{1,7}\]:")


def split_speakers(raw: str, number: int, redrawn: bool = False) -> list[Line]:
    """The line, or its parts where ranks that share a pipe wrote into each other."""
    parts = []
    start = 0
    while True:
        speaker, text_start = _strip(raw, start)
        inner = _INNER_PREFIX.search(raw, text_start)
        end = inner.start() if inner else len(raw)
        parts.append(Line(raw[text_start:end], number, speaker, raw[start:end], redrawn))
        if not inner:
            return parts
        start = end


def _strip(raw: str, position: int) -> tuple[Speaker, int]:
    speaker = ANYONE
    while found := next(filter(None, (prefix.match(raw, position) for prefix in _PREFIXES)), None):
        speaker = refined(speaker, found)
        position = found.end()
    return speaker, position


def refined(speaker: Speaker, found: re.Match[str]) -> Speaker:
    """The speaker, with what the match's `rank`, `local_rank` and `host` groups add."""
    told = found.groupdict()
    return Speaker(
        int(told["rank"]) if told.get("rank") else speaker.rank,
        int(told["local_rank"]) if told.get("local_rank") else speaker.local_rank,
        told.get("host") or speaker.host,
    )
