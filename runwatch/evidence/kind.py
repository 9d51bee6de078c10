"""What a kind of side evidence is. Each file in `kinds/` holds one, and is found by being there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from runwatch.evidence.report import RankReport
from runwatch.model.readings import EvidenceReading


class EvidenceKind(ABC):
    """Where one kind of evidence lies for a rank, when it is worth fetching, and what it says."""

    name: ClassVar[str]  # recordings keep it

    @abstractmethod
    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        """Raises Problem, in one line, if the data is damaged."""
