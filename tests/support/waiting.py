"""Waiting for conditions, never for fixed times."""

import time


def wait_for(condition, what, timeout_s=60, pause_s=0.1):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s in vain for {what}")
        time.sleep(pause_s)
    return value
