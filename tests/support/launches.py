"""Programs that start ranks as other launchers do, and a rank for them to start."""

import json
import shlex
import sys

from tests.support.waiting import wait_for

# It has a forked loader and a helper program, as real ranks do. Neither is a rank.
WORKER = """
import itertools, os, subprocess, sys, time
if "TITLE" in os.environ:
    open("/proc/self/comm", "w").write(os.environ["TITLE"])
if not os.fork():
    time.sleep(600)
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
open(f"{os.environ.get('NAME', 'worker')}.{os.getpid()}.pid", "w").close()
for step in itertools.count(1):
    if "QUIET" not in os.environ:
        os.write(1, f"step {step}/9000 | loss {3 - step / 9000:.4f} | lr 1e-4\\n".encode())
    time.sleep(0.1)
"""
LAUNCHER = """
import json, os, subprocess, sys
children = []
for child in json.load(open("children.json")):
    log = child.pop("log", None)
    command = child.pop("command", [sys.executable, "-u", "main.py"])
    output = log and open(log, "w")
    children.append(subprocess.Popen(command, env=os.environ | child, stdout=output, stderr=output))
if "--leave" not in sys.argv:
    children[0].wait()
"""
PYTHON = shlex.quote(sys.executable)


def worker_pids(host, count, name="worker"):
    def pids():
        found = sorted(int(path.name.split(".")[1]) for path in host.home.glob(f"{name}.*.pid"))
        return len(found) >= count and found

    return wait_for(pids, f"{count} workers on {host.name}", 150)


def launch(host, program, children, arguments="> launch.log 2>&1"):
    """Each child is its variables, with its `log` and `command` if they are not the usual."""
    (host.home / "main.py").write_text(WORKER)
    (host.home / program).write_text(LAUNCHER)
    texts = [{k: v if k == "command" else str(v) for k, v in each.items()} for each in children]
    (host.home / "children.json").write_text(json.dumps(texts))
    host.start(f"{PYTHON} {program} {arguments}")
