"""Find where one rank's step line was written into the middle of another's, with no prefix."""

import re
from dataclasses import replace
from functools import lru_cache

from runwatch.model.records import Line

_REACH = 200
# Up to the first number that a word names, and on to the next word: `step 12/900 | loss`.
_OPENING = re.compile(r"(\D*?[^\W\d]{2}\W{0,16}0)((?:\W{1,16}0){0,3}\W{1,16}[^\W\d]+)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def split_at_seam(line: Line, model: str) -> list[Line]:
    """`model` is the text of an earlier step line, which shows how such lines begin."""
    patterns = _opening(_NUMBER.sub("0", model[:_REACH]))
    begun = patterns and patterns[0].match(line.text)
    seam = patterns and begun and patterns[1].search(line.text, begun.end())
    if not seam or not line.raw.endswith(line.text):
        return [line]
    rest = line.text[seam.start() :]
    torn = replace(line, text=line.text[: seam.start()], raw=line.raw[: -len(rest)])
    return [torn, replace(line, text=rest, raw=rest)]


@lru_cache(64)
def _opening(skeleton: str) -> tuple[re.Pattern[str], re.Pattern[str]] | None:
    found = _OPENING.match(skeleton.lstrip())
    if not found:
        return None
    # `best_step 3` and `val step 3` are no seams.
    glued = r"(?<!_)(?<![a-z]{3} )" + _loosely(found[0])
    return re.compile(" *" + _loosely(found[1])), re.compile(glued)


def _loosely(skeleton: str) -> str:
    words = (r"[\d.]{1,40}".join(map(re.escape, word.split("0"))) for word in skeleton.split())
    return " {0,16}".join(words)
