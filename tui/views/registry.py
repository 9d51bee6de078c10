"""The views that one key opens from anywhere. A new one needs only a line here."""

from pkgutil import resolve_name

from textual.binding import Binding

from runwatch.model.snapshot import Run, Snapshot
from runwatch.tui.views.base import View

_VIEW_SPECS = {
    "findings": ("f", "findings.view:FindingsView", "Every finding, with evidence and advice"),
    "charts": ("c", "charts:ChartsView", "Chart any metric, with zoom and a cursor"),
    "map": ("m", "map.view:MapView", "Every device of the cluster, the odd ones marked"),
    "log": ("l", "log.view:LogView", "Page through the logs, search them, and jump to errors"),
    "stacks": ("s", "stacks:StacksView", "Take the ranks' Python stacks with py-spy"),
    "training": ("T", "training:TrainingView", "All launches of this training, and its goodput"),
    "runs": ("a", "home.view:Home", "All runs, and the free devices"),
    "profile": ("p", "profile:ProfileView", "Sample the stacks: where does the time go?"),
}

VIEWS: dict[str, tuple[str, type[View], str]] = {
    name: (key, resolve_name(f"{__package__}.{view}"), tooltip)
    for name, (key, view, tooltip) in _VIEW_SPECS.items()
}
VIEW_KEYS = [
    Binding(key, f"visit({name!r})", name, tooltip=tooltip)
    for name, (key, _, tooltip) in VIEWS.items()
]


def empty_views(snapshot: Snapshot, run: Run | None) -> set[str]:
    """Those that have nothing to show. Their keys still work, and they say why."""
    has_content = {"map": any(host.devices for host in snapshot.hosts)}
    if run is None:
        has_content |= {name: False for name, (_, view, _) in VIEWS.items() if view.NEEDS_RUN}
    else:
        can_sample = not snapshot.replay and any(rank.pid and rank.alive for rank in run.ranks)
        has_content |= {
            "charts": len(run.table) > 0,
            "log": bool(run.logs),
            "stacks": can_sample or run.stacks is not None,
            "profile": can_sample or run.profile is not None,
        }
    return {name for name, has in has_content.items() if not has}
