"""One connection to a probe: frames both ways, heartbeats, and the age of what arrives."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from runwatch.collectors.channel import Channel
from runwatch.collectors.launch import last_words
from runwatch.collectors.probe.frames import Decoder, Message, encode

HEARTBEAT_S = 2.0
SILENCE_S = 12.0
_MAX_CLOCK_DRIFT = 0.001


class Lost(Exception):
    """The connection ended or fell silent. The message says which."""


@dataclass(frozen=True, slots=True)
class Frame:
    message: Message
    data: bytes
    at: float  # when the probe sent it, on our clock


class Link:
    def __init__(self, channel: Channel, settings: Message) -> None:
        # Only time spent listening counts against a host, not time for which we were held up.
        self.listened_s = 0.0
        self._heard_at_s = 0.0
        self._channel = channel
        self._decoder = Decoder()
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._clock_offset = math.inf
        self._offset_taken = time.monotonic()
        self.send({"kind": "settings", **settings})
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def new_id(self) -> int:
        return next(self._ids)

    def send(self, message: Message) -> None:
        with self._sending, suppress(OSError):  # `receive` reports a closed channel.
            self._channel.send(encode(message))

    def receive(self, timeout_s: float) -> Iterator[Frame]:
        started = time.monotonic()
        received = self._channel.receive(timeout_s)
        self.listened_s += min(time.monotonic() - started, timeout_s)
        if received is None:
            if self.listened_s - self._heard_at_s > SILENCE_S:
                raise Lost(f"no answer for {SILENCE_S:.0f} s")
            return
        if not received:
            raise Lost(f"the connection was lost{last_words(self._channel)}")
        self._heard_at_s = self.listened_s
        for message, data in self._decoder.feed(received):
            yield Frame(message, data, time.time() - self._delay_s(message["clock"]))

    def close(self) -> None:
        self._closed.set()

    def _beat(self) -> None:
        while not self._closed.wait(HEARTBEAT_S):
            self.send({"kind": "heartbeat"})

    def _delay_s(self, their_clock: float) -> float:
        """How much longer this frame took than the quickest, so that a backlog keeps its age."""
        now = time.monotonic()
        drift = (now - self._offset_taken) * _MAX_CLOCK_DRIFT
        self._clock_offset = min(now - their_clock, self._clock_offset + drift)
        self._offset_taken = now
        return now - their_clock - self._clock_offset
