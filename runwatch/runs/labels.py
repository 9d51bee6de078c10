"""What a log's prefixes, taken together, tell of the ranks behind them."""

from collections import defaultdict
from collections.abc import Collection

from runwatch.model.records import Speaker

_MOST_RANKS_A_NODE = 16

Node = tuple[str | None, int | None]


def node_of(speaker: Speaker) -> Node:
    return speaker.host, speaker.task


class Labels:
    def __init__(self, speakers: Collection[Speaker], world_size: int | None) -> None:
        self._first_ranks: defaultdict[Node, set[int]] = defaultdict(set)
        for speaker in speakers:
            if speaker.rank is not None and speaker.local_rank is not None:
                self._first_ranks[node_of(speaker)].add(speaker.rank - speaker.local_rank)
        self.one_node = (
            all(node_of(speaker) == (None, None) for speaker in speakers)
            and not any(map(any, self._first_ranks.values()))
            and (world_size or 0) <= _MOST_RANKS_A_NODE
        )
        self._tasks_are_ranks = _tasks_are_ranks(speakers, world_size)

    def rank_of(self, speaker: Speaker) -> int | None:
        if speaker.local_rank is None:
            return speaker.task if self._tasks_are_ranks else None
        node = node_of(speaker)
        first = self._first_ranks.get(node, ())
        if node == (None, None) or len(first) != 1:  # unlabelled lines may be any node's
            return None
        return min(first) + speaker.local_rank


def _tasks_are_ranks(speakers: Collection[Speaker], world_size: int | None) -> bool:
    """A task may be a launcher with many ranks, so it takes proof."""
    tasks = [speaker for speaker in speakers if speaker.task is not None]
    if any(s.local_rank is not None or s.rank not in (None, s.task) for s in tasks):
        return False
    return any(s.task and (s.rank == s.task or s.task + 1 == world_size) for s in tasks)
