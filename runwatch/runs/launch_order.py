"""Order saved launches by when they ended, even if copying has reset their files' times."""

import re
from dataclasses import dataclass

from runwatch.runs.joining import Group

_COPY_GAP_S = 60  # between two files of one copy
_MAX_ZONE_S = 15 * 3600


@dataclass(slots=True)
class _Ending:
    group: Group
    modified_at: float
    stated_at: float | None  # by its time stamps, or else by its name
    sequence: tuple[object, ...]  # its place among launches that state no time

    @classmethod
    def of(cls, group: Group) -> "_Ending":
        lead = group.lead
        stamps = [facts.dates[1] for facts in group.logs if facts.dates]
        first_step = int(lead.steps.steps[0]) if lead.has_steps else 0
        return cls(
            group,
            max(facts.log.modified_at for facts in group.logs),
            max(stamps, default=lead.path.date),
            (_natural(lead.path.job or ""), first_step, _natural(lead.name)),
        )


def newest_first(groups: list[Group]) -> list[Group]:
    times: dict[Group, tuple[object, ...]] = {}
    for batch in _written_together(list(map(_Ending.of, groups))):
        written_at = batch[-1].modified_at
        is_copy = any(written_at - (each.stated_at or written_at) > _MAX_ZONE_S for each in batch)
        ended_at = 0.0 if is_copy else written_at
        for each in sorted(batch, key=lambda each: each.sequence):
            # In a copy, a launch that states no time is put just after the one before it.
            ended_at = each.stated_at or (ended_at if is_copy else written_at)
            file_time = 0 if is_copy or each.stated_at else each.modified_at // 2
            times[each.group] = (min(ended_at, written_at), ended_at, file_time, each.sequence)
    return sorted(groups, key=times.__getitem__, reverse=True)


def _written_together(endings: list[_Ending]) -> list[list[_Ending]]:
    batches: list[list[_Ending]] = []
    for each in sorted(endings, key=lambda each: each.modified_at):
        if not batches or each.modified_at - batches[-1][-1].modified_at > _COPY_GAP_S:
            batches.append([])
        batches[-1].append(each)
    return batches


def _natural(name: str) -> str:
    """A sort key that puts `run_9` before `run_10`."""
    return re.sub(r"\d+", lambda number: number.group().zfill(20), name)
