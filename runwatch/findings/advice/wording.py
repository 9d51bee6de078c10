"""Word advice from what is known of a run."""

from collections.abc import Sequence

from runwatch.findings.advice.circumstances import Circumstances
from runwatch.model.advice import PLACEHOLDER, Advice, Sentence
from runwatch.model.records import Error
from runwatch.runs.run import RunData


def advise(advice: Advice, run: RunData, errors: Sequence[Error] = ()) -> str:
    """`errors` are those that the advice is about, the quoted one first. It may come out empty."""
    if isinstance(advice, str):
        return advice
    known = Circumstances(run, errors)
    return " ".join(
        PLACEHOLDER.sub(lambda fact: known.get(fact[1]) or "", sentence.text)
        for sentence in advice
        if _applies(sentence, known)
    )


def _applies(sentence: Sentence, known: Circumstances) -> bool:
    needed = (*sentence.when, *PLACEHOLDER.findall(sentence.text))
    return all(map(known.holds, needed)) and not any(map(known.holds, sentence.unless))
