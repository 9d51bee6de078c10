"""Each host's free devices, the line that selects them, and who holds the rest."""

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip

from runwatch.model.snapshot import Host, Snapshot
from runwatch.outputs.reports.free_devices import HostAvailability, availability, free_total
from runwatch.tui.widgets.cursor_list import CursorList
from runwatch.tui.widgets.styles import join_with_dots, muted

_MAX_NAME_WIDTH = 24
_UNFOCUSED_HINT = "d chooses a host"


class HostList(CursorList):
    def __init__(self) -> None:
        super().__init__(classes="box")
        self.border_subtitle = _UNFOCUSED_HINT
        self.hosts: list[HostAvailability] = []
        self._models: dict[str, str] = {}
        self._name_width = self._count_width = 0

    @property
    def selected(self) -> HostAvailability | None:
        return self.hosts[self.cursor] if self.hosts else None

    def show(self, snapshot: Snapshot) -> None:
        """Hosts with a free device come first."""
        kept = self.selected.host if self.selected and self.has_focus else None
        self.hosts = sorted(availability(snapshot), key=lambda host: not host.free)
        self._models = {host.name: _model(host) for host in snapshot.hosts}
        names = [host.host for host in self.hosts]
        self.cursor = names.index(kept) if kept in names else 0
        self._name_width = min(max(map(cell_len, names), default=0), _MAX_NAME_WIDTH)
        self._count_width = max((len(host.count) for host in self.hosts), default=0)
        self.display = bool(self.hosts)
        self.border_title = Content(free_total(self.hosts))
        self.virtual_size = Size(0, len(self.hosts))
        self.refresh()

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, len(self.hosts) - 1), 0)
        self.reveal(self.cursor, self.cursor)

    def on_focus(self) -> None:
        self.border_subtitle = "y copies the line that selects them"
        self.move_to(self.cursor)

    def on_blur(self) -> None:
        self.border_subtitle = _UNFOCUSED_HINT

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            self.move_to(self.scroll_offset.y + offset.y)

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        if index >= len(self.hosts):
            return self.paint_line(Content())
        line = self._line(self.hosts[index]).truncate(self.text_width, ellipsis=True)
        return self.paint_line(line, selected=self.has_focus and index == self.cursor)

    def _line(self, host: HostAvailability) -> Content:
        name = Content(host.host).truncate(self._name_width, ellipsis=True, pad=True)
        count = f"  {host.count:>{self._count_width}} free  "
        rest = (host.selection, muted("; ".join(host.rest)), muted(self._models[host.host]))
        return name + (Content(count) if host.free else muted(count)) + join_with_dots(*rest)


def _model(host: Host) -> str:
    return ", ".join(dict.fromkeys(device.name or device.vendor for device in host.devices))
