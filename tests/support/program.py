"""Run the real program."""

import json
import subprocess
import sys


def runwatch(*arguments, input=None, **options):
    done = subprocess.run(
        [sys.executable, "-m", "runwatch", *map(str, arguments)],
        input=input or b"",
        capture_output=True,
        timeout=60,
        **options,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def snapshot_of(*arguments, **options):
    done = runwatch("--once", "--format", "json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
