"""What the overview says while it has no run to show."""

from textual.content import Content

from runwatch.model.snapshot import Snapshot
from runwatch.model.units import counted


def explanation(snapshot: Snapshot) -> list[Content]:
    states = [host.state for host in snapshot.hosts]
    if "connecting" in states:
        return [_strong(f"Connecting: {states.count('ok')} of {counted(len(states), 'host')}")]
    if snapshot.loading:
        return [_strong("Loading…")]
    if states and "ok" not in states:
        return [_strong("No host can be reached")]
    return [_strong("No training run found"), *map(Content, snapshot.notes)]


def _strong(text: str) -> Content:
    return Content.styled(text, "bold")
