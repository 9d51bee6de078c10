"""What a view says while it has no run to show, or has not yet read all of them."""

from textual.content import Content

from runwatch.model.snapshot import Snapshot
from runwatch.model.units import mib
from runwatch.tui.widgets.styles import bar, join_with_dots, muted

_BAR_WIDTH = 20


def explanation(snapshot: Snapshot) -> list[Content]:
    states = [host.state for host in snapshot.hosts]
    if snapshot.loading or "connecting" in states:
        return [_strong("Loading…")]
    if states and "ok" not in states:
        return [_strong("No host can be reached")]
    return [_strong("No training run found"), *map(Content, snapshot.notes)]


def progress(snapshot: Snapshot) -> list[Content]:
    parts = []
    states = [host.state for host in snapshot.hosts]
    if "connecting" in states:
        done = states.count("ok")
        parts.append(_gauge(f"connecting, {done:,} of {len(states):,}", done / len(states)))
    if (share := snapshot.share_read) is not None:
        parts.append(_gauge(f"reading logs, {int(share * 100)}%", share))
        if received := sum(host.received_bytes or 0 for host in snapshot.hosts):
            parts.append(muted(f"{mib(received)} MiB fetched"))
    return [join_with_dots(*parts)] if parts else []


def _gauge(words: str, share: float) -> Content:
    return muted(f"{words}  ") + bar(share, _BAR_WIDTH, "$accent")


def _strong(text: str) -> Content:
    return Content.styled(text, "bold")
