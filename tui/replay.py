"""The keys and the label of a replay."""

from datetime import datetime

from textual.binding import Binding
from textual.content import Content

from runwatch.model.playback import Position

_SEEK = Binding.Group("seek")
_SPEED = Binding.Group("speed")

REPLAY_KEYS = [
    Binding("b", "replay_failure", "failure", tooltip="Go to just before the failure"),
    Binding("comma", "replay_seek(-10)", "back", group=_SEEK, tooltip="Back 10 seconds"),
    Binding("full_stop", "replay_seek(10)", "forward", group=_SEEK, tooltip="On 10 seconds"),
    Binding("left_curly_bracket", "replay_seek(-300)", show=False, tooltip="Back 5 minutes"),
    Binding("right_curly_bracket", "replay_seek(300)", show=False, tooltip="On 5 minutes"),
    Binding("left_parenthesis", "replay_speed(-1)", "slower", group=_SPEED, tooltip="Play slower"),
    Binding("right_parenthesis", "replay_speed(1)", "faster", group=_SPEED, tooltip="Play faster"),
]


def replay_label(position: Position) -> Content:
    return Content.assemble(
        (" replay ", "bold reverse $accent"),
        " ",
        (f"{_clock(position.at, position)}/{_clock(position.last_at, position)}", "$accent"),
        (_motion(position), "bold $warning" if position.paused else "$accent"),
    )


def recorded_time(position: Position) -> str:
    return f"{datetime.fromtimestamp(position.at):%Y-%m-%d %H:%M:%S}"


def _motion(position: Position) -> str:
    if position.seeking:
        return " seeking…"
    if position.at >= position.last_at:
        return " end"
    if position.paused:
        return " paused"
    return "" if position.speed == 1 else f" x{position.speed:g}"


def _clock(at: float, position: Position) -> str:
    minutes, seconds = divmod(int(at - position.first_at), 60)
    if position.last_at - position.first_at < 3600:
        return f"{minutes}:{seconds:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
