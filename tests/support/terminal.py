import asyncio
import time
from pathlib import Path

import pytest

from tests.support.golden import assert_as_approved

SCREENS = Path(__file__).parents[1] / "tui" / "screens"


class Terminal:
    """The app as its user meets it: keys in, text out."""

    def __init__(self, pilot):
        self.pilot, self.app, self.feed = pilot, pilot.app, pilot.app.feed

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def cursor_row(self):
        (line,) = (line for line in self.text.splitlines() if "▌" in line)
        return line.partition("▌")[2].split()

    def looks_like(self, name):
        """The whole screen against `tests/tui/screens/NAME-WIDTHxHEIGHT.txt`."""
        width, height = self.app.size
        text = "".join(f"{line.rstrip()}\n" for line in self.text.splitlines())
        assert_as_approved(text, SCREENS / f"{name}-{width}x{height}.txt")

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            await self.pilot.pause()
            if condition():
                return
            await asyncio.sleep(0.01)
        pytest.fail(f"still waiting, with this on the screen:\n{self.text}")

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def receive(self, snapshot):
        self.feed.waiting.put(snapshot)
        await self.until(lambda: self.app.snapshot is snapshot)
        await self.pilot.pause()
