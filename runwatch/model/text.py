"""Make text from logs and hosts fit to show: no control codes, no secrets."""

import re
from collections.abc import Iterable

from runwatch.model.secrets import without_secrets

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[@-Z\\-_])")
# C0 and C1 controls, direction overrides, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_EXCEPTION_NAME = re.compile(r".*?(?:Error|Exception): ")
_CONTEXT_CHARACTERS = 200


def sanitize(text: str) -> str:
    """One line of printable text, with tokens and passwords of the usual forms masked."""
    text = _ESCAPE.sub("", text)
    text = _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)
    return without_secrets(text)


def excerpt(text: str, needles: Iterable[str], width: int) -> str:
    """At most `width` characters: the start, or else what surrounds the first needle."""
    if len(text) <= width:
        return text
    found = min(((text.find(n), len(n)) for n in needles if n in text), default=(0, 0))
    position, length = found
    if position + length > width * 3 // 4:
        name = _EXCEPTION_NAME.match(text[: width // 3])
        start = max(0, position - min(width // 4, _CONTEXT_CHARACTERS))
        word_start = text.find(" ", start, position) + 1 or start
        text = f"{name[0] if name else ''}…{text[word_start:]}"
    return text if len(text) <= width else text[: width - 1] + "…"


def plural_title(title: str) -> str:
    """A title that continues "Rank 3 …", made to continue "Ranks 3-5 …"."""
    return re.sub(r"\bits\b", "their", re.sub(r"^was\b", "were", title))
