"""The views that one key opens from anywhere. A new one needs only a line here."""

from textual.binding import Binding

from runwatch.tui.charts.view import ChartsView
from runwatch.tui.findings.view import FindingsView
from runwatch.tui.log.view import LogView
from runwatch.tui.map.view import MapView
from runwatch.tui.stacks_view import StacksView
from runwatch.tui.view import View

PLACES: dict[str, tuple[str, type[View], str]] = {
    "findings": ("f", FindingsView, "Every finding, with evidence and advice"),
    "charts": ("c", ChartsView, "Chart any metric, with zoom and a cursor"),
    "map": ("m", MapView, "Every device of the cluster, the odd ones marked"),
    "log": ("l", LogView, "Page through the logs, search them, and jump to errors"),
    "stacks": ("s", StacksView, "Take the ranks' Python stacks with py-spy"),
}

PLACE_KEYS = [
    Binding(key, f"visit({name!r})", name, tooltip=tooltip)
    for name, (key, _, tooltip) in PLACES.items()
]
