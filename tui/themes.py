"""The two themes. A healthy run is nearly monochrome in both."""

import os

from textual.theme import Theme

DARK = Theme(
    name="dark",
    primary="#7aa7d9",
    accent="#7aa7d9",
    success="#86b98a",
    warning="#e3b657",
    error="#f2726f",
    foreground="#d3d7de",
    background="#111317",
    surface="#181b21",
    panel="#242933",
)
LIGHT = Theme(
    name="light",
    dark=False,
    primary="#1f5fa8",
    accent="#1f5fa8",
    success="#2b7339",
    warning="#935f00",
    error="#c22a2a",
    foreground="#14181f",
    background="#fbfbf9",
    surface="#eff0ef",
    panel="#dde3ec",
)

_LIGHT_BACKGROUNDS = ("7", "15")  # of the sixteen ANSI colours


def terminal_theme() -> str:
    """Some terminals tell their colours as COLORFGBG=foreground;background."""
    background = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return LIGHT.name if background in _LIGHT_BACKGROUNDS else DARK.name
