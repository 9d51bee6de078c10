"""Time one scrape of `--prometheus`: python -m benchmarks.scrape"""

import time

from tests.support.metrics import page
from tests.support.snapshots import healthy

for ranks in (64, 1024, 8192):
    snapshot = healthy(ranks, per_host=8)
    began = time.process_time()
    text = page(snapshot)
    took_s = time.process_time() - began
    series = text.count("\nrunwatch_")
    print(f"{ranks} ranks: {series:,} series, {len(text) / 1e6:.1f} MB, {took_s:.2f} s of CPU")
