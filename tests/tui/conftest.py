import asyncio
import queue
import threading
from contextlib import asynccontextmanager

import pytest

from runwatch.model.feed import Excerpt
from runwatch.tui.app import RunwatchApp
from tests.support.snapshots import HOSTILE, LOG


class FakeFeed:
    def __init__(self):
        self.waiting = queue.SimpleQueue()
        self.excerpt = Excerpt(LOG, ("[rank0]: first line", HOSTILE), own=True)
        self.log_answers = threading.Event()
        self.log_answers.set()
        self.closed = False

    def snapshots(self):
        return iter(self.waiting.get, None)

    def last_lines(self, run_id, rank):
        self.log_answers.wait()
        return self.excerpt

    def close(self):
        self.closed = True
        self.log_answers.set()
        self.waiting.put(None)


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

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()

    async def until(self, condition):
        for _ in range(2000):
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


@pytest.fixture
def watching():
    @asynccontextmanager
    async def open_app(snapshot, size=(80, 24)):
        async with RunwatchApp(FakeFeed()).run_test(size=size, notifications=True) as pilot:
            terminal = Terminal(pilot)
            await terminal.receive(snapshot)
            yield terminal

    return open_app
