"""Rebuild the pictures in this folder from the real app, watching the demo. Needs Chromium."""

import asyncio
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from textual.pilot import Pilot

from runwatch.options import Options
from runwatch.tui.app import RunwatchApp
from runwatch.wiring import watch_for

FOLDER = Path(__file__).parent
SIZE = (140, 44)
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


async def capture(pilot: Pilot[None]) -> str:
    await pilot.pause(1)  # for the log's last lines
    return pilot.app.export_screenshot(title="runwatch --demo")


async def tour() -> dict[str, str]:
    app = RunwatchApp(watch_for(Options(demo=""), previews=False))
    async with app.run_test(size=SIZE) as pilot:
        while app.snapshot is None or app.snapshot.loading:
            await pilot.pause(0.1)
        run = app.snapshot.runs[0]
        troubled = next((finding.ranks[0] for finding in run.findings if finding.ranks), 0)
        await pilot.press(*"j" * troubled)
        overview = await capture(pilot)
        await pilot.press("enter")
        return {"overview": overview, "rank": await capture(pilot)}


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    for name, svg in asyncio.run(tour()).items():
        to_png(svg, FOLDER / f"{name}.png")
