"""Advice for common exceptions that have no signature, such as a missing module."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from runwatch.findings.advice.wording import advise
from runwatch.logs.signatures import read_advice
from runwatch.logs.toml_table import TomlTable
from runwatch.model.advice import Advice
from runwatch.model.records import Error, Signature
from runwatch.runs.run import RunData


class CommonError(NamedTuple):
    match: re.Pattern[str]
    advice: Advice
    examples: tuple[str, ...]


@cache
def common_errors() -> tuple[CommonError, ...]:
    file = TomlTable.read(Path(__file__).with_suffix(".toml"))
    return tuple(map(_common_error, file.sections("error")))


def _common_error(table: TomlTable) -> CommonError:
    table.allow("match", "advice", "example")
    match = table.pattern("match", table.need("match", str))
    return CommonError(match, read_advice(table, (match,)), table.texts("example"))


def advise_on_common_error(run: RunData, errors: Sequence[Error]) -> str:
    """Empty unless the first error is a common one that no signature explains."""
    error, *others = errors
    message = "\n".join(line.text for line in (error.line, *error.reason))
    if _explains(error.signature, message) or not (found := _find(message)):
        return ""
    common, facts = found
    return advise(common.advice, run, [replace(error, facts={**error.facts, **facts}), *others])


def _explains(signature: Signature | None, message: str) -> bool:
    """A loader worker's error takes the signature of the line that carried it, whatever it says."""
    if signature is None or signature.role == "wrapper":
        return False
    return any(needle in message for needle in signature.needles)


@lru_cache(256)
def _find(message: str) -> tuple[CommonError, dict[str, str]] | None:
    for common in common_errors():
        if found := common.match.search(message):
            return common, found.groupdict()
    return None
