"""A runwatch that stays connected to a test cluster, and all that it has said."""

import json
import sys
import threading

from tests.support.waiting import wait_for


class Live:
    def __init__(self, cluster, *targets):
        module = [sys.executable, "-m", "tests.support.snapshot_stream"]
        self.process = cluster.start(*module, cluster.ssh_config, *targets)
        self.seen = []
        threading.Thread(target=self._listen, daemon=True).start()

    def until(self, condition, what):
        """The first snapshot from now on that meets the condition."""
        start = len(self.seen)

        def look():
            assert self.process.poll() is None, "runwatch has ended"
            return next(filter(condition, self.seen[start:]), None)

        try:
            return wait_for(look, what, pause_s=0.02)
        except AssertionError as error:
            raise AssertionError(f"{error}; last seen: {self.seen[-1:]}") from None

    def _listen(self):
        try:
            for line in self.process.stdout:
                self.seen.append(json.loads(line))
        except ValueError:  # It was killed in the middle of a line.
            return
