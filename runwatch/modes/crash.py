"""A fault in runwatch itself: one line for the user, and the details in a file."""

import platform
import traceback
from datetime import datetime

from runwatch import __version__
from runwatch.console import say
from runwatch.locations import state_folder
from runwatch.model.text import plain

_LONGEST_REASON = 120


def report_crash(error: BaseException) -> None:
    details = "".join(traceback.format_exception(error)).splitlines()
    heading = f"runwatch {__version__}, Python {platform.python_version()}, {platform.system()}"
    path = state_folder() / f"crash-{datetime.now():%Y%m%d-%H%M%S}.txt"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{plain(line)}\n" for line in (heading, *details)), "utf-8")
        remedy = f"please report it with {path}"
    except OSError as refusal:
        remedy = f"the details could not be saved in {path.parent}: {refusal.strerror}"
    reason = plain(f"{type(error).__name__}: {error}")[:_LONGEST_REASON]
    say(f"the screen failed ({reason}); the job is not affected; {remedy}")
