"""Rebuild the pictures in this folder from the real app, watching the demo. Needs Chromium."""

import asyncio
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from runwatch.cli.build_watch import build_watch
from runwatch.model.options import Options
from runwatch.tui.app import RunwatchApp

FOLDER = Path(__file__).parent
SIZE = (140, 44)
SIZES = {"home": (140, 20), "sweep": (140, 36)}
PICTURES = {  # the demo, and the keys that lead there
    "home": ("shared", []),
    "sweep": ("sweep", ["C"]),
    "overview": ("leak", ["n"]),
    "rank": ("straggler", ["n", "enter"]),
    "charts": ("spike", ["c", "v", "n"]),
    "map": ("several", ["m", "t"]),
    "findings": ("hardware", ["f", "enter"]),
    "log": ("oom", ["f", "down", "enter"]),
}
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--hide-scrollbars",
    "--default-background-color=00000000",
)


def to_png(svg: str, picture: Path) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        sys.exit("Chromium is not installed; on Debian: apt install chromium fonts-dejavu-core")
    # A local font in place of the web font, so that nothing is fetched.
    svg = re.sub(r"@font-face\s*{.*?}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono")
    width, height = (math.ceil(float(n)) for n in re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0])
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch, "page.html")
        page.write_text(f'<meta charset="utf-8"><body style="margin:0">{svg}', encoding="utf-8")
        command = [
            chromium,
            *CHROMIUM_FLAGS,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={scratch}/profile",
            f"--window-size={width},{height}",
            f"--screenshot={picture}",
            page.as_uri(),
        ]
        subprocess.run(command, check=True, capture_output=True, timeout=120)


async def capture(scenario: str, keys: Sequence[str], size: tuple[int, int] = SIZE) -> str:
    app = RunwatchApp(build_watch(Options(demo=scenario), previews=False))
    async with app.run_test(size=size) as pilot:
        while app.snapshot is None or app.snapshot.loading:
            await pilot.pause(0.1)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.5)
        await pilot.pause(1)  # for lines of the log
        return app.export_screenshot(title=f"runwatch --demo {scenario}")


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    for name, (scenario, keys) in PICTURES.items():
        to_png(asyncio.run(capture(scenario, keys, SIZES.get(name, SIZE))), FOLDER / f"{name}.png")
